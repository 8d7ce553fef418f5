"""Putting messages into FTS5, and taking them out.

Piece n of a message has the row id of the message plus n, and no other message is given those ids.
"""

import contextlib
from collections.abc import Iterator, Sequence

from stepwell.archive import codec, memos
from stepwell.archive.body import Body, Packed
from stepwell.archive.database import Connection, Database
from stepwell.archive.search.index import UNSHARED, Index, take_piece
from stepwell.archive.search.pieces import Pieces, Row
from stepwell.archive.search.postings import Postings
from stepwell.archive.search.query import Term
from stepwell.archive.search.roster import Rosters
from stepwell.archive.search.text import columns, pairs
from stepwell.archive.sqlite.postings import RowRoster, SqlitePostings, last_of_format_1, table_of

_TABLES = ("search", "pairs")
_STALE = "stale-index"
"""Set while the index has terms of a message that could not be read as it was deleted."""
_LEAST_PAGES = 4
_CHARS_PER_PAGE = 1200
"""Merging must keep up: text fills a page with some 6,000 characters, and is merged about five times."""


class SqliteIndex(Index):
    def __init__(self, database: Database) -> None:
        self._database, self._rosters = database, Rosters(database, RowRoster)

    def store(self, db: Connection, family: int, batch: Sequence[Packed]) -> list[int]:
        ids = [_store(db, packed) for packed in batch]
        _tidy(db, [packed.first_piece for packed in batch])
        return ids

    def add_piece(self, db: Connection, family: int, message: int, number: int, row: Row) -> None:
        if take_piece(db, message, number):
            _insert(db, message + number, row)
            _tidy(db, [row])

    def remove(self, db: Connection, family: int, conversation: int) -> None:
        for message in self._database.ids(db, UNSHARED, conversation):
            if (rows := _rows(db, message)) is None:
                memos.put(db, _STALE, "1")
            for id, row in enumerate(rows or (), message):
                _delete(db, id, row)
            db.execute("DELETE FROM long_messages WHERE message = ?", (message,))
            db.execute("DELETE FROM user_messages WHERE message = ?", (message,))
            db.execute("DELETE FROM messages WHERE id = ?", (message,))

    @contextlib.contextmanager
    def postings(self, db: Connection, family: int, conversation: int, last: int) -> Iterator[Postings]:
        with self._rosters.borrow(db, conversation, last) as roster:
            yield SqlitePostings(self._database, db, roster)

    def anywhere(self, db: Connection, terms: Sequence[Term], most: int) -> list[int]:
        sought = {
            table: " ".join(term.expression for term in terms if table_of(term) == table) for table in _TABLES
        }
        table, *others = (table for table in _TABLES if sought[table])
        also = "AND +rowid IN (SELECT rowid FROM pairs WHERE pairs MATCH ?)" if others else ""
        return self._database.ids(
            db,
            f"""SELECT (SELECT max(id) FROM messages WHERE id <= piece) AS id FROM (
                  SELECT rowid AS piece FROM {table} WHERE {table} MATCH ? {also}
                  ORDER BY rowid DESC LIMIT ?)""",
            *(*filter(None, sought.values()), most),
        )


def purge(db: Connection) -> None:
    """Until then, the terms of what was removed stay in the index, marked as deleted."""
    if memos.get(db, _STALE):
        for table in _TABLES:
            db.execute(f"INSERT INTO {table} ({table}) VALUES ('delete-all')")
        for (message,) in db.execute("SELECT id FROM messages ORDER BY id").fetchall():
            for id, row in enumerate(_rows(db, message) or (), message):
                _insert(db, id, row)
        memos.put(db, _STALE, "")
    for table in _TABLES:
        db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def _store(db: Connection, packed: Packed) -> int:
    if row := db.execute("SELECT id, body FROM messages WHERE hash = ?", (packed.key,)).fetchone():
        if row[1] != packed.body:  # Perhaps damaged, and the message may leave the view on its strength.
            db.execute("UPDATE messages SET body = ? WHERE id = ?", (packed.body, row[0]))
        return int(row[0])
    db.execute("INSERT INTO messages (hash, body) VALUES (?, ?)", (packed.key, packed.body))
    message: int = db.execute("SELECT last_insert_rowid()").fetchone()[0]
    _insert(db, message, packed.first_piece)
    if packed.from_user:
        db.execute("INSERT INTO user_messages VALUES (?)", (message,))
    if packed.partial:
        db.execute("INSERT INTO long_messages VALUES (?, ?, 1)", (message, packed.pieces))
        db.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'messages'", (packed.pieces - 1,))
    return message


def _rows(db: Connection, message: int) -> Iterator[Row] | None:
    """Exactly those that went in, since the index holds no text. None if the message is damaged."""
    stored = db.execute("SELECT body FROM messages WHERE id = ?", (message,)).fetchone()
    if stored is None or not codec.is_intact(stored[0]):
        return None
    text = codec.decode(stored[0], Body).searchable()
    if message <= last_of_format_1(db):
        return iter([Row(*columns(text), pairs(text))])
    progress = db.execute("SELECT indexed FROM long_messages WHERE message = ?", (message,)).fetchone()
    return map(Pieces(text).row, range(progress[0] if progress else 1))


def _tidy(db: Connection, added: Sequence[Row]) -> None:
    """Each transaction adds a segment to the index, and searches slow down unless segments are merged."""
    words, held = sum(len(row.words) for row in added), sum(len(row.held) for row in added)
    for table, chars in zip(_TABLES, (words, held), strict=True):
        if chars:
            pages = _LEAST_PAGES + chars // _CHARS_PER_PAGE
            db.execute(f"INSERT INTO {table} ({table}, rank) VALUES ('merge', ?)", (pages,))


def _insert(db: Connection, id: int, row: Row) -> None:
    db.execute("INSERT INTO search (rowid, words, parts) VALUES (?, ?, ?)", (id, row.words, row.parts))
    if row.held:
        db.execute("INSERT INTO pairs (rowid, held) VALUES (?, ?)", (id, row.held))


def _delete(db: Connection, id: int, row: Row) -> None:
    db.execute(
        "INSERT INTO search (search, rowid, words, parts) VALUES ('delete', ?, ?, ?)",
        (id, row.words, row.parts),
    )
    if row.held:
        db.execute("INSERT INTO pairs (pairs, rowid, held) VALUES ('delete', ?, ?)", (id, row.held))
