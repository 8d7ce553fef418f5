"""The archive as a whole: its conversations, their leases, and forgetting one."""

import hashlib
import sqlite3
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from stepwell.archive import codec, leases, search
from stepwell.archive.database import Database
from stepwell.archive.leases import Lease, Worker
from stepwell.archive.notes import Notes
from stepwell.archive.originals import Body
from stepwell.archive.record import Record
from stepwell.errors import ArchiveError, InputError, LockedError, NotFoundError
from stepwell.wording import Text

FILE_NAME = "archive.sqlite3"
_LONGEST_NAME = 500
_BETWEEN_TRIES = 0.003


@dataclass(frozen=True, slots=True)
class Listing:
    name: str
    host: str
    title: str
    created: float
    updated: float
    """When it last gained an entry."""
    entries: int


@dataclass(frozen=True, slots=True)
class Prefix:
    """A conversation whose history begins with a given chain."""

    name: str
    beyond: int
    """How many entries it has after that."""


class Archive:
    def __init__(self, home: Path) -> None:
        self._database = Database(home / FILE_NAME)

    def close(self) -> None:
        self._database.close()

    def find(self, name: str) -> Record | None:
        with self._database.reading() as db:
            row = db.execute("SELECT id, host FROM conversations WHERE name = ?", (checked(name),)).fetchone()
        return Record(self._database, row[0], name, row[1]) if row else None

    def create(self, name: str, host: str, notes: Notes) -> Record:
        with self._database.writing() as db:
            now = time.time()
            made = db.execute(
                "INSERT INTO conversations (name, host, created, updated, state) VALUES (?, ?, ?, ?, ?)",
                (checked(name), host, now, now, codec.encode(notes)),
            )
        return Record(self._database, made.lastrowid or 0, name, host)

    def by_prefix(self, prefix: str) -> Record:
        """The conversation with this id, or the only one whose id begins so."""
        if record := self.find(prefix):
            return record
        # DSH's ids all begin alike, so the part after that counts as a beginning too.
        names = [c.name for c in self.listing() if c.name.startswith((prefix, f"session-{prefix}"))]
        if len(names) == 1 and (record := self.find(names[0])):
            return record
        if names:
            raise InputError(
                Text("conversation.ambiguous", prefix=prefix, count=len(names), names=", ".join(names[:5]))
            )
        raise NotFoundError(Text("conversation.no-prefix", prefix=prefix))

    def by_handle(self, handle: str) -> tuple[Record, int]:
        """The conversation that a checkpoint's handle names, and the last ref that it reaches."""
        with self._database.reading() as db:
            row = db.execute(
                """SELECT id, name, host, last FROM handles JOIN conversations ON id = conversation
                   WHERE handle = ?""",
                (handle.encode(errors="replace").decode(),),
            ).fetchone()
        if row is None:
            raise NotFoundError("no conversation has this handle; copy it from the latest checkpoint")
        return Record(self._database, row[0], row[1], row[2]), row[3]

    def by_chain(self, chain: bytes, host: str) -> list[Prefix]:
        """The most recently used first."""
        with self._database.reading() as db:
            rows = db.execute(
                """SELECT name, (SELECT position FROM entries WHERE conversation = id AND position IS NOT NULL
                                 ORDER BY ref DESC LIMIT 1) - found.position
                   FROM entries found JOIN conversations ON id = conversation
                   WHERE chain = ? AND position IS NOT NULL AND host = ? ORDER BY updated DESC""",
                (chain, host),
            ).fetchall()
        return [Prefix(*row) for row in rows]

    def recent(self, host: str, most: int | None) -> list[str]:
        """The names of a host's conversations, the most recently used first."""
        with self._database.reading() as db:
            rows = db.execute(
                "SELECT name FROM conversations WHERE host = ? ORDER BY updated DESC LIMIT ?",
                (host, most or -1),
            ).fetchall()
        return [name for (name,) in rows]

    def listing(self) -> list[Listing]:
        """The most recently used first."""
        with self._database.reading() as db:
            rows = db.execute(
                """SELECT name, host, state, created, updated,
                       (SELECT position + 1 FROM entries WHERE conversation = id AND position IS NOT NULL
                        ORDER BY ref DESC LIMIT 1)
                   FROM conversations ORDER BY updated DESC"""
            ).fetchall()
            return [
                Listing(name, host, codec.decode(state, Notes).title, created, updated, entries or 0)
                for name, host, state, created, updated, entries in rows
            ]

    def transaction(self) -> AbstractContextManager[object]:
        return self._database.writing()

    def copy(self, source: Record, name: str, notes: Notes, last: int) -> Record:
        """A new conversation with the source's history and blocks up to the ref `last`."""
        with self._database.writing() as db:
            record = self.create(name, source.host, notes)
            ids = (record.id, source.id, last)
            db.execute(
                """INSERT INTO entries SELECT ?, ref, position, message, chain, keep, note FROM entries
                   WHERE conversation = ? AND ref <= ? AND position IS NOT NULL""",
                ids,
            )
            db.execute(
                """INSERT INTO blocks SELECT ?, id, tier, first, last, source, tokens, digest, final,
                       children, state, body, checkpoint FROM blocks WHERE conversation = ? AND last <= ?""",
                ids,
            )
            db.execute(
                """INSERT INTO standing SELECT ?, until, body FROM standing
                   WHERE conversation = ? AND until <= ?""",
                ids,
            )
        return record

    def rename(self, name: str, other: str) -> None:
        with self._database.writing() as db:
            db.execute("UPDATE conversations SET name = ? WHERE name = ?", (checked(other), name))

    def worker(self) -> Worker:
        return Worker(self._database)

    def lease(self, name: str, worker: Worker, new: tuple[str, Notes] | None = None) -> tuple[Record, Lease]:
        """The right to write a conversation. With `new`, its host and notes, a missing one is created."""
        deadline = time.monotonic() + leases.PATIENCE
        while True:
            with self._database.writing():
                record = self.find(name) or (self.create(name, *new) if new else None)
                if record is None:
                    raise NotFoundError(Text("archive.no-conversation", name=name))
                if lease := worker.take(record.id):
                    return record, lease
            if time.monotonic() > deadline:
                raise LockedError(Text("archive.being-written", name=name))
            time.sleep(_BETWEEN_TRIES)

    def delete(self, record: Record) -> None:
        """Remove a conversation, and every original that no other one holds. This ends any lease."""
        with self._database.writing(durable=True) as db:
            own = db.execute(
                """SELECT DISTINCT message FROM entries mine WHERE conversation = ?1 AND NOT EXISTS
                   (SELECT 1 FROM entries WHERE message = mine.message AND conversation != ?1)""",
                (record.id,),
            ).fetchall()
            for (message,) in own:
                _delete_message(db, message)
            # A fork's checkpoints still name the handles of the history that it shares.
            db.execute(
                """UPDATE handles SET conversation = coalesce((
                       SELECT fork.conversation FROM entries mine JOIN entries fork USING (chain, ref)
                       WHERE mine.conversation = ?1 AND ref = handles.last
                         AND fork.conversation != ?1 AND fork.position IS NOT NULL), ?1)
                   WHERE conversation = ?1""",
                (record.id,),
            )
            db.execute("DELETE FROM conversations WHERE id = ?", (record.id,))

    def forget(self, record: Record) -> None:
        """Delete it, and rewrite the file so that none of its text is left in the index or on free pages."""
        with self._database.writing(durable=True) as db:
            self.delete(record)
            db.execute("INSERT OR REPLACE INTO forgotten VALUES (?, ?)", (_mark(record.name), time.time()))
        self.scrub(record.name)

    def forgotten_at(self, name: str) -> float:
        """When it was last forgotten, or 0. A host with its own record must not bring it back unasked."""
        with self._database.reading() as db:
            row = db.execute("SELECT at FROM forgotten WHERE name = ?", (_mark(name),)).fetchone()
        return float(row[0]) if row else 0

    def scrub(self, forgotten: str) -> None:
        """The second half of `forget`, which needs room and can be tried again."""
        try:
            with self._database.writing() as db:
                search.purge(db)
            with self._database.reading() as db:
                db.execute("VACUUM")
                deadline = time.monotonic() + leases.PATIENCE
                # SQLite does not wait while another process is folding the log in.
                while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    if time.monotonic() > deadline:
                        raise ArchiveError(Text("archive.in-use", path=self._database.path))
                    time.sleep(_BETWEEN_TRIES)
        except ArchiveError as error:
            raise ArchiveError(Text("archive.not-scrubbed", name=forgotten, error=error)) from error

    def verify(self) -> None:
        """Read the whole file, and raise if any of it is damaged."""
        self._database.verify()
        with self._database.reading() as db:
            values = db.execute(
                """SELECT body FROM messages UNION ALL SELECT state FROM conversations
                   UNION ALL SELECT body FROM blocks
                   UNION ALL SELECT checkpoint FROM blocks WHERE checkpoint NOT NULL
                   UNION ALL SELECT note FROM entries WHERE note NOT NULL
                   UNION ALL SELECT body FROM standing"""
            )
            if wrong := sum(not codec.is_intact(value) for (value,) in values):
                raise self._database.damaged(Text("archive.wrong-checksums", count=wrong))


def _mark(name: str) -> str:
    """Stands for a name that must not itself be kept."""
    return hashlib.blake2b(checked(name).encode(), digest_size=12).hexdigest()


def _delete_message(db: sqlite3.Connection, message: int) -> None:
    (body,) = db.execute("SELECT body FROM messages WHERE id = ?", (message,)).fetchone()
    search.unindex(db, message, codec.decode(body, Body).searchable())
    db.execute("DELETE FROM messages WHERE id = ?", (message,))


def checked(name: object) -> str:
    if (
        not isinstance(name, str)
        or not 0 < len(name) <= _LONGEST_NAME
        or name != name.encode(errors="replace").decode()
    ):
        raise InputError(Text("conversation.bad-id", most=_LONGEST_NAME, name=f"{name!r:.80}"))
    return name
