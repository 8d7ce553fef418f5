"""Looking terms up in FTS5. All conversations share one index, so only a history's own ranges are read."""

import json
from bisect import bisect_left
from collections.abc import Collection, Iterator
from functools import partial

from stepwell.archive.body import searchable
from stepwell.archive.database import Connection, Database
from stepwell.archive.search.postings import MOST_PLACES, Postings
from stepwell.archive.search.query import Term
from stepwell.archive.search.roster import Roster
from stepwell.archive.search.snippet import holds, literally
from stepwell.archive.search.text import JOINED_RUN, fold

_GAP = 2048


def last_of_format_1(db: Connection) -> int:
    """Messages up to this id were indexed whole, with encoded data, and without triples or their speaker."""
    return int(db.execute("SELECT last FROM format_1_messages").fetchone()[0])


def table_of(term: Term) -> str:
    return "pairs" if term.in_pairs or term.in_triples else "search"


class RowRoster(Roster):
    """With the rows that its messages have in the index."""

    def _clear(self, conversation: int) -> None:
        super()._clear(conversation)
        self.owners: dict[int, int] = {}
        """For the row of each piece but a message's first, the message."""
        self.unsurveyed: list[int] = []
        """Messages that format 1 indexed, which must be read once to learn the next two."""
        self.old_from_user: set[int] = set()
        self.old_joined: set[int] = set()
        """They hold a joined script."""
        self._last_rows: dict[int, int] = {}

    def update(self, database: Database, db: Connection, conversation: int, last: int) -> set[int]:
        if new := super().update(database, db, conversation, last):
            old = last_of_format_1(db)
            self.unsurveyed += (message for message in new if message <= old)
            sql = "SELECT message, pieces FROM long_messages WHERE message BETWEEN ? AND ?"
            for message, pieces in db.execute(sql, (min(new), max(new))).fetchall():
                if message in new:
                    self.owners.update(dict.fromkeys(range(message + 1, message + pieces), message))
                    self._last_rows[message] = message + pieces - 1
        return new

    def spans(self) -> Iterator[tuple[int, int]]:
        """Ranges that cover the rows, newest first. They skip the wide gaps that other conversations fill."""
        ids, at = self._sorted, len(self._sorted) - 1
        while at >= 0:
            last = self._last_rows.get(ids[at], ids[at])
            while (start := bisect_left(ids, ids[at] - _GAP, hi=at)) < at:
                at = start
            yield ids[at], last
            at -= 1


class SqlitePostings(Postings):
    def __init__(self, database: Database, db: Connection, roster: RowRoster) -> None:
        super().__init__(db, roster, partial(searchable, db))
        self._ids, self._roster, self._spans = partial(database.ids, db), roster, list(roster.spans())
        self._has_old_joined = db.execute("SELECT joined FROM format_1_messages").fetchone()[0]
        """Format 1 took a run of a joined script, with any Latin word that touches it, for one word."""

    def from_user(self) -> set[int]:
        sql = "SELECT message AS id FROM user_messages WHERE message BETWEEN ? AND ?"
        new = (self._own.intersection(self._ids(sql, *span)) for span in self._spans)
        return self._surveyed().old_from_user.union(*new)

    def positions(self, messages: Collection[int]) -> list[int]:
        return self._ids(
            f"""SELECT place.value AS id FROM json_each(?) AS message, json_each((
                  SELECT json_group_array(position) FROM (
                    SELECT position FROM entries INDEXED BY entries_by_message
                    WHERE entries.message = message.value AND conversation = ? AND position < ?
                    ORDER BY position DESC LIMIT {MOST_PLACES}))) AS place""",
            *(json.dumps(list(messages)), self._conversation, len(self.history)),
        )

    def sizes(self, messages: Collection[int]) -> dict[int, int]:
        sql = "SELECT id, length(body) FROM messages WHERE id IN (SELECT value FROM json_each(?))"
        return dict(self._db.execute(sql, (json.dumps(list(messages)),)).fetchall())

    def _holding(self, term: Term, enough: int) -> Iterator[list[int]]:
        table, owners = table_of(term), self._roster.owners
        for first, last in self._spans:
            limit = enough
            while first <= last:
                ids = self._ids(
                    f"""SELECT rowid AS id FROM {table}
                        WHERE {table} MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?""",
                    *(term.expression, first, last, limit),
                )
                yield [*ids, *{owners[row] for row in owners.keys() & ids}] if owners else ids
                last, limit = min(ids) - 1 if len(ids) == limit else -1, limit * 16

    def _unindexed(self, term: Term, among: set[int], found: set[int]) -> set[int]:
        if not (self._has_old_joined and (term.in_triples or (term.text.isascii() and term.share == 1))):
            return set()
        old = (among & self._surveyed().old_joined) - found
        return {message for message in old if _stands_in(term, self.text(message)[1])}

    def _surveyed(self) -> RowRoster:
        roster = self._roster
        while roster.unsurveyed:
            found = self._read(message := roster.unsurveyed.pop())
            if found.said:
                roster.old_from_user.add(message)
            if not found.text.isascii() and JOINED_RUN.search(fold(found.text)):
                roster.old_joined.add(message)
        return roster


def _stands_in(term: Term, folded: str) -> bool:
    return holds(term, folded) if term.in_triples else next(literally(term.text, folded), None) is not None
