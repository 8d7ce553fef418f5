"""A conversation's entries: each message as it came, and as the policy reads it."""

import contextlib
import hashlib
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from stepwell.archive import codec, search
from stepwell.archive.database import Database
from stepwell.archive.search.postings import Postings
from stepwell.errors import ArchiveError
from stepwell.formats.attachments import with_their_text
from stepwell.tower.message import Entry, Message, Origin, ref_name
from stepwell.wording import Text

_RECALL_TOOL = re.compile(r"(?:(?>.*?stepwell).*[_.:/-])?(?:search_context|decompress)")
_BATCH = 200
_ROW_BYTES = 300
"""Writing an entry's rows takes as long as indexing so much text."""
_rosters: WeakKeyDictionary[Database, search.Rosters] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Original:
    message: Message
    raw: Any
    """The host's own JSON value."""
    chain: bytes
    """The hash of the history up to and including this message."""


@dataclass(frozen=True, slots=True)
class Archived:
    ref: int
    position: int | None
    """Its index in the history; none once rewound."""
    message: Message
    raw: Any
    keep: int | None
    note: str

    def entry(self) -> Entry:
        return Entry.of(self.ref, self.message, self.keep, self.note)


@dataclass(frozen=True, slots=True)
class Body:
    message: Message
    raw: Any
    recalled: tuple[str, ...]
    """Its calls and results that belong to the recall tools."""

    def searchable(self) -> str:
        message = self.message
        results = (result.text for result in message.results if result.call_id not in self.recalled)
        calls = (
            f"{call.name} {search.readable(call.arguments)}"
            for call in message.calls
            if call.id not in self.recalled
        )
        attached = (text for one in message.attachments for text in (one.name, one.text))
        texts = map(search.readable, (*results, message.reasoning, message.text, *attached))
        return "\n".join(part for part in (*texts, *calls) if part)


def link(chain: bytes, identity: object) -> bytes:
    """The chain after one more message. The empty history's is empty."""
    return hashlib.blake2b(chain + codec.to_json(identity, sort=True), digest_size=16).digest()


def recall_calls(message: Message) -> set[str]:
    return {call.id for call in message.calls if _RECALL_TOOL.fullmatch(call.name)}


@dataclass(frozen=True, slots=True)
class Packed:
    """An original, ready to be written: all that takes time is done before the transaction begins."""

    chain: bytes
    key: bytes
    body: bytes
    from_user: bool
    first_piece: search.Row
    pieces: int
    size: int
    """The bytes of work that it brings to the transaction."""

    @property
    def partial(self) -> bool:
        """Adding it indexes only its beginning, and leaves the rest to `Originals.index_more`."""
        return self.pieces > 1


def pack(originals: Iterable[Original], recalling: Collection[str]) -> Iterator[Packed]:
    """`recalling` holds the ids of recall calls whose results may be among these."""
    for original in originals:
        message = original.message
        if message.calls:  # Some servers use the same ids again in every response.
            recalling = {*recalling} - {call.id for call in message.calls} | recall_calls(message)
        ids = (*(call.id for call in message.calls), *(result.call_id for result in message.results))
        body = Body(message, original.raw, tuple(found for found in ids if found in recalling))
        content = codec.to_json({"message": body.message, "raw": body.raw, "recalled": body.recalled})
        key = hashlib.blake2b(content, digest_size=16).digest()
        packed, pieces = codec.pack(content), search.Pieces(body.searchable())
        first = pieces.row(0)
        size = _ROW_BYTES + len(packed) + first.size
        yield Packed(original.chain, key, packed, bool(message.said), first, len(pieces), size)


def _store(db: sqlite3.Connection, packed: Packed) -> int:
    if row := db.execute("SELECT id, body FROM messages WHERE hash = ?", (packed.key,)).fetchone():
        if row[1] != packed.body:  # Perhaps damaged, and the message may leave the view on its strength.
            db.execute("UPDATE messages SET body = ? WHERE id = ?", (packed.body, row[0]))
        return int(row[0])
    made = db.execute("INSERT INTO messages (hash, body) VALUES (?, ?)", (packed.key, packed.body))
    search.index(db, made.lastrowid or 0, packed.first_piece, packed.pieces, packed.from_user)
    return made.lastrowid or 0


def _searchable(db: sqlite3.Connection, id: int) -> search.Searchable:
    """Empty, if the message has just been forgotten."""
    row = db.execute("SELECT body FROM messages WHERE id = ?", (id,)).fetchone()
    if row is None:
        return search.Searchable("", "", Origin.MACHINE)
    body = codec.decode(row[0], Body)
    message, origin = body.message, body.message.origin
    if any(one.name or one.text for one in message.attachments):  # Not the user's words, nor the model's.
        origin = Origin.TOOL
    elif origin is Origin.HUMAN:
        origin = Origin.TOOL if message.results else Origin.MACHINE if message.text else origin
    return search.Searchable(body.searchable(), search.readable(message.said), origin)


class Originals:
    def __init__(self, database: Database, conversation: int) -> None:
        self._database, self._id = database, conversation
        self._indexing: tuple[int, search.Pieces] | None = None
        """The long message that `index_more` is at, so that it is not decoded again for each piece."""

    def add(self, batch: Sequence[Packed], ref: int, position: int) -> None:
        with self._database.writing() as db:
            for offset, packed in enumerate(batch):
                db.execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?, ?, NULL, NULL)",
                    (self._id, ref + offset, position + offset, _store(db, packed), packed.chain),
                )
            search.tidy(db, [packed.first_piece for packed in batch])

    def index_more(self) -> bool:
        """Index one more piece of a long message, in a transaction of its own. True while more is left."""
        with self._database.reading() as db:
            if (due := search.unfinished(db, self._id)) is None:
                self._indexing = None
                return False
            message, number = due
            current = self._indexing
            if current is None or current[0] != message:
                if not (text := _searchable(db, message).text):
                    return False
                self._indexing = current = message, search.Pieces(text)
        row = current[1].row(number)
        with self._database.writing() as db:
            search.index_piece(db, message, number, row)
            more = search.unfinished(db, self._id) is not None
        if not more:
            self._indexing = None
        return more

    def rewind(self, ref: int) -> None:
        """Take this entry and all later ones out of the history. They stay readable by ref."""
        with self._database.writing() as db:
            db.execute(
                "UPDATE entries SET position = NULL WHERE conversation = ? AND ref >= ?", (self._id, ref)
            )

    def clip(self, ref: int, keep: int) -> None:
        with self._database.writing() as db:
            db.execute(
                "UPDATE entries SET keep = ? WHERE conversation = ? AND ref = ?", (keep, self._id, ref)
            )

    def annotate(self, ref: int, note: str) -> None:
        with self._database.writing() as db:
            db.execute(
                "UPDATE entries SET note = ? WHERE conversation = ? AND ref = ?",
                (codec.encode(note), self._id, ref),
            )

    def history(self) -> tuple[list[int], list[bytes]]:
        """The ref and the chain at each position."""
        with self._database.reading() as db:
            rows = db.execute(
                "SELECT ref, chain FROM entries WHERE conversation = ? AND position IS NOT NULL ORDER BY ref",
                (self._id,),
            ).fetchall()
        return [row[0] for row in rows], [row[1] for row in rows]

    def last_ref(self) -> int:
        """The highest ref ever given."""
        with self._database.reading() as db:
            row = db.execute("SELECT max(ref) FROM entries WHERE conversation = ?", (self._id,)).fetchone()
        return row[0] or 0

    def read(self, first: int, last: int, rewound: bool = False) -> Iterator[Archived]:
        """In batches, so that a long range neither fills the memory nor holds the connection."""
        while first <= last:
            with self._database.reading() as db:
                rows = db.execute(
                    """SELECT ref, position, keep, body, note
                       FROM entries LEFT JOIN messages ON messages.id = message
                       WHERE conversation = ? AND ref BETWEEN ? AND ? AND (? OR position IS NOT NULL)
                       ORDER BY ref LIMIT ?""",
                    (self._id, first, last, rewound, _BATCH),
                ).fetchall()
                bodies = [codec.decode(row[3], Body) for row in rows]
                notes = [codec.decode(row[4], str) if row[4] else "" for row in rows]
            for (ref, position, keep, *_), body, note in zip(rows, bodies, notes, strict=True):
                yield Archived(ref, position, with_their_text(body.message, body.raw), body.raw, keep, note)
            first = rows[-1][0] + 1 if len(rows) == _BATCH else last + 1

    def first(self, first: int, last: int) -> Archived | None:
        """The first entry of the history among these refs."""
        with self._database.reading() as db:
            (ref,) = db.execute(
                """SELECT min(ref) FROM entries
                   WHERE conversation = ? AND ref BETWEEN ? AND ? AND position IS NOT NULL""",
                (self._id, first, last),
            ).fetchone()
        return next(self.read(ref, ref), None) if ref else None

    def salvage(self) -> Iterator[Archived]:
        """Every entry that can be read, rewound or not. It raises at the end if that was not all."""
        ref, lost = 0, []
        while isinstance(following := self._after(ref), int) and following > ref:
            ref = following
            try:
                yield from self.read(ref, ref, rewound=True)
            except ArchiveError:
                lost.append(ref_name(ref))
        if lost:
            raise self._database.damaged(
                Text("archive.unreadable-entries", count=len(lost), refs=", ".join(lost[:5]))
            )
        self._database.verify("entries")

    def _after(self, ref: int) -> object:
        with self._database.reading() as db:
            return db.execute(
                "SELECT min(ref) FROM entries WHERE conversation = ? AND ref > ?", (self._id, ref)
            ).fetchone()[0]

    def search(self, query: str, limit: int, last: int, user_only: bool = False) -> list[search.Passage]:
        """The best matches among the entries of the history up to the ref `last`."""
        with self.postings(last) as postings:
            return search.Search(postings, search.parse(query), user_only).best(limit)

    @contextlib.contextmanager
    def postings(self, last: int) -> Iterator[Postings]:
        """The index of the history up to `last`, in one snapshot: another process may be rewinding it."""
        rosters = _rosters.setdefault(self._database, search.Rosters())
        with (
            self._database.unchanging(),
            self._database.reading() as db,
            rosters.borrow(db, self._id, last) as roster,
        ):
            yield Postings(db, roster, partial(_searchable, db))
