"""Which messages a history holds. Reading that is much of a search, so the last one searched is kept."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Iterator

_GAP = 2048


class History:
    def __init__(self) -> None:
        self._clear(0)

    def _clear(self, conversation: int) -> None:
        self.conversation, self._ref = conversation, 0
        self.messages: list[int] = []
        """The message at each position."""
        self.distinct: set[int] = set()
        self._sorted: list[int] = []

    def update(self, db: sqlite3.Connection, conversation: int, last: int) -> None:
        """Up to the ref `last`. Refs are never reused, so if the old end stands, all before it does."""
        end = db.execute(
            "SELECT position + 1, message FROM entries WHERE conversation = ? AND ref = ? AND ref <= ?",
            (conversation, self._ref, last),
        ).fetchone()
        if conversation != self.conversation or end != (len(self.messages), *self.messages[-1:]):
            self._clear(conversation)
        listed, ref = db.execute(
            """SELECT json_group_array(message), max(ref) FROM (SELECT ref, message FROM entries
               WHERE conversation = ? AND ref > ? AND ref <= ? AND position IS NOT NULL ORDER BY ref)""",
            (conversation, self._ref, last),
        ).fetchone()
        if added := json.loads(listed):
            self.messages += added
            new = set(added) - self.distinct
            self.distinct |= new
            self._sorted += new
            self._sorted.sort()
            self._ref = ref

    def spans(self) -> Iterator[tuple[int, int]]:
        """Ranges that cover the ids, newest first. They skip the wide gaps that other conversations fill."""
        ids, at = self._sorted, len(self._sorted) - 1
        while at >= 0:
            last = ids[at]
            while (start := bisect_left(ids, ids[at] - _GAP, hi=at)) < at:
                at = start
            yield ids[at], last
            at -= 1

    def since(self, message: int) -> int:
        """How many of the ids are this one or newer."""
        return len(self._sorted) - bisect_left(self._sorted, message)
