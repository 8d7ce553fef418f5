"""The index, and which messages of one history hold a term."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from stepwell.archive.search.text import columns

_SPAN = 8192
_EVERYWHERE = 2048
"""A term in this many messages of one span says too little to be worth reading further back."""


def index(db: sqlite3.Connection, message: int, text: str) -> None:
    db.execute("INSERT INTO search (rowid, words, parts) VALUES (?, ?, ?)", (message, *columns(text)))


def unindex(db: sqlite3.Connection, message: int, text: str) -> None:
    """The index holds no text, so it must be given exactly what `index` was."""
    db.execute(
        "INSERT INTO search (search, rowid, words, parts) VALUES ('delete', ?, ?, ?)",
        (message, *columns(text)),
    )


@dataclass(frozen=True, slots=True)
class Holders:
    messages: set[int]
    share: float
    """Of the history's messages, how many hold the term."""


class Postings:
    """Ids come as one JSON array, which is several times faster than as rows."""

    def __init__(self, db: sqlite3.Connection, conversation: int, last: int) -> None:
        self._db, self._conversation = db, conversation
        self.history = self._ids(
            """SELECT json_group_array(message) FROM (SELECT message FROM entries
               WHERE conversation = ? AND ref <= ? AND position IS NOT NULL ORDER BY ref)""",
            conversation,
            last,
        )
        """The message at each position."""
        self.cost = 0
        """How many ids the terms have taken so far."""
        self._own = set(self.history)
        self._spans = list(_spans(sorted(self._own)))

    def holders(self, expression: str) -> Holders:
        found: set[int] = set()
        seen = 0
        # SQLite gathers all that a prefix matches before it looks at the range, so once must do.
        for first, last, count in [(0, 2**62, len(self._own))] if "*" in expression else self._spans:
            ids = self._ids(
                "SELECT json_group_array(rowid) FROM search WHERE search MATCH ? AND rowid BETWEEN ? AND ?",
                expression,
                first,
                last,
            )
            self.cost += len(ids)
            own = self._own.intersection(ids)
            found |= own
            seen += count
            if len(own) >= _EVERYWHERE:
                break
        return Holders(found, len(found) / (seen + 1))

    def sizes(self, messages: Collection[int]) -> dict[int, int]:
        """In stored bytes."""
        rows = self._db.execute(
            "SELECT id, length(body) FROM messages WHERE id IN (SELECT value FROM json_each(?))",
            (json.dumps(list(messages)),),
        )
        return dict(rows)

    def ref(self, position: int) -> int:
        row = self._db.execute(
            """SELECT ref FROM entries INDEXED BY entries_by_message
               WHERE message = ? AND conversation = ? AND position = ?""",
            (self.history[position], self._conversation, position),
        ).fetchone()
        return int(row[0])

    def _ids(self, sql: str, *values: object) -> list[int]:
        ids: list[int] = json.loads(self._db.execute(sql, values).fetchone()[0])
        return ids


def _spans(ids: list[int]) -> Iterator[tuple[int, int, int]]:
    """Ranges that cover the ids, newest first, with how many each has. The rest of the index is not read."""
    stop = len(ids)
    while stop:
        start = bisect_left(ids, ids[stop - 1] - _SPAN, hi=stop)
        yield ids[start], ids[stop - 1], stop - start
        stop = start
