"""Which messages a history holds. Reading that is much of a search, so the last few are kept."""

import contextlib
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from stepwell.archive.database import Connection, Database

_KEPT = 16


class Roster:
    def __init__(self) -> None:
        self._clear(0)

    def _clear(self, conversation: int) -> None:
        self.conversation, self.ref = conversation, 0
        self.messages: list[int] = []
        """The message at each position."""
        self.distinct: set[int] = set()
        self._sorted: list[int] = []

    def update(self, database: Database, db: Connection, conversation: int, last: int) -> set[int]:
        """Up to the ref `last`. Gives the messages that are new.

        Refs are never reused, so if the old end stands, all before it does.
        """
        end = db.execute(
            "SELECT position + 1, message FROM entries WHERE conversation = ? AND ref = ? AND ref <= ?",
            (conversation, self.ref, last),
        ).fetchone()
        if conversation != self.conversation or end != (len(self.messages), *self.messages[-1:]):
            self._clear(conversation)
        later = "FROM entries WHERE conversation = ? AND ref > ? AND ref <= ? AND position IS NOT NULL"
        values = conversation, self.ref, last
        added = database.ids(db, f"SELECT message AS id {later} ORDER BY ref", *values)
        new = set(added) - self.distinct
        if added:
            self.ref = db.execute(f"SELECT ref {later} ORDER BY ref DESC LIMIT 1", values).fetchone()[0]
            self.messages += added
            self.distinct |= new
            self._sorted += new
            self._sorted.sort()
        return new

    def since(self, message: int) -> int:
        """How many of the ids are this one or newer."""
        return len(self._sorted) - bisect_left(self._sorted, message)


_R = TypeVar("_R", bound=Roster)


class Rosters(Generic[_R]):
    """Those of one archive. A thread takes one out while it searches, so no search waits for another."""

    def __init__(self, database: Database, new: Callable[[], _R]) -> None:
        self._database, self._new = database, new
        self._lock = threading.Lock()
        self._idle: list[_R] = []

    @contextlib.contextmanager
    def borrow(self, db: Connection, conversation: int, last: int) -> Iterator[_R]:
        """Up to date, as far as the ref `last`. One that an error interrupts is not kept."""
        with self._lock:
            usable = [one for one in self._idle if one.conversation == conversation and one.ref <= last]
            roster = max(usable, key=lambda one: one.ref, default=self._new())
            if usable:
                self._idle.remove(roster)
        roster.update(self._database, db, conversation, last)
        yield roster
        with self._lock:
            self._idle = [*self._idle, roster][-_KEPT:]
