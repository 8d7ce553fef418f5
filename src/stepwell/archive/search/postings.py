"""Which messages of one history hold a term."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from stepwell.archive.database import Connection
from stepwell.archive.search.passage import Searchable
from stepwell.archive.search.query import Term
from stepwell.archive.search.roster import Roster
from stepwell.archive.search.text import fold

MOST_PLACES = 30
"""One message can stand in thousands of places, and then the latest will do."""


@dataclass(frozen=True, slots=True)
class Holders:
    messages: set[int]
    share: float
    """Of the history's messages, how many hold the term."""


class Postings(ABC):
    def __init__(self, db: Connection, roster: Roster, read: Callable[[int], Searchable]) -> None:
        self._db, self._conversation, self._read = db, roster.conversation, read
        self._own, self._since = roster.distinct, roster.since
        self._texts: dict[int, tuple[Searchable, str]] = {}
        self.history = roster.messages
        """The message at each position."""
        self.cost = 0
        """How many ids the terms have taken so far."""

    def holders(self, term: Term, enough: int, among: set[int] | None) -> Holders:
        """Newest first. A term in `enough` messages says too little to be worth reading further back."""
        found: set[int] = set()
        among = self._own if among is None else among
        for ids in self._holding(term, enough) if among else ():
            self.cost += len(ids)
            found |= among.intersection(ids)
            if len(found) >= enough:
                return Holders(found, len(found) / (self._since(min(ids)) + 1))
        found |= self._unindexed(term, among, found)
        return Holders(found, len(found) / (len(self._own) + 1))

    def text(self, message: int) -> tuple[Searchable, str]:
        """As it is, and folded."""
        if message not in self._texts:
            searchable = self._read(message)
            self._texts[message] = searchable, fold(searchable.text)
        return self._texts[message]

    def ref(self, position: int) -> int:
        row = self._db.execute(
            """SELECT ref FROM entries INDEXED BY entries_by_message
               WHERE message = ? AND conversation = ? AND position = ?""",
            (self.history[position], self._conversation, position),
        ).fetchone()
        return int(row[0])

    def position(self, ref: int) -> int | None:
        row = self._db.execute(
            "SELECT position FROM entries WHERE conversation = ? AND ref = ? AND position < ?",
            (self._conversation, ref, len(self.history)),
        ).fetchone()
        return int(row[0]) if row else None

    @abstractmethod
    def from_user(self) -> set[int]:
        """The messages that hold words of the user's."""

    @abstractmethod
    def positions(self, messages: Collection[int]) -> list[int]:
        """Where they stand."""

    @abstractmethod
    def sizes(self, messages: Collection[int]) -> dict[int, int]:
        """In stored bytes."""

    @abstractmethod
    def _holding(self, term: Term, enough: int) -> Iterator[list[int]]:
        """In batches, the newest first. Other histories' messages may be among them."""

    def _unindexed(self, term: Term, among: set[int], found: set[int]) -> set[int]:
        """Those that hold it though the index does not say so."""
        return set()
