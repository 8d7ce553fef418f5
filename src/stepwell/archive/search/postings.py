"""The index, and which messages of one history hold a term."""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from stepwell.archive.search.history import History
from stepwell.archive.search.text import columns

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

    def __init__(self, db: sqlite3.Connection, history: History) -> None:
        self._db, self._conversation = db, history.conversation
        self.history = history.messages
        """The message at each position."""
        self.cost = 0
        """How many ids the terms have taken so far."""
        self._own = history.distinct
        self._spans = list(history.spans())
        """The rest of the index is not read."""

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
        ids: list[int] = msgspec.json.decode(self._db.execute(sql, values).fetchone()[0])
        return ids
