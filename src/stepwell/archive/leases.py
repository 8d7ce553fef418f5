"""How workers share conversations: a lease to write one, and a claim on each summary that is being made.

Both lapse unless they are renewed, so those of a dead worker pass to the next. Nothing rests on a lease being
honored: every write checks the conversation's revision, and a worker that has lost its lease writes nothing.
"""

import contextlib
import secrets
import time
from collections.abc import Collection, Iterator

from stepwell.archive.database import Database
from stepwell.errors import LockedError
from stepwell.tower.ledger import Job
from stepwell.wording import Text

TERM = 3.0
"""Seconds for which a lease or a claim lasts."""
PATIENCE = TERM + 2
"""Seconds to wait for another worker's lease."""

# One that ends further ahead than its term was taken before the clock was set back.
_RUNS = "until BETWEEN :now AND :now + 2 * :term"


class LeaseLostError(LockedError):
    """Another worker has taken the conversation over, or it has been forgotten."""


def claims(database: Database, conversation: int) -> dict[Job, str]:
    with database.reading() as db:
        rows = db.execute(
            f"SELECT tier, first, last, tokens, worker FROM claims WHERE conversation = :id AND {_RUNS}",
            {"id": conversation, "now": time.time(), "term": TERM},
        ).fetchall()
    return {Job(tier, first, last, tokens=tokens): worker for tier, first, last, tokens, worker in rows}


class Worker:
    """One engine, as the others on its archive know it."""

    def __init__(self, database: Database) -> None:
        self._database, self.id = database, secrets.token_hex(8)

    def take(self, conversation: int) -> "Lease | None":
        """None while another worker has it."""
        values = {"id": conversation, "worker": self.id, "now": time.time(), "term": TERM}
        with self._database.writing() as db:
            taken = db.execute(
                f"""UPDATE conversations SET worker = :worker, until = :now + :term
                    WHERE id = :id AND (worker = :worker OR NOT {_RUNS})""",
                values,
            )
            if not taken.rowcount:
                return None
            (revision,) = db.execute("SELECT revision FROM conversations WHERE id = :id", values).fetchone()
        return Lease(self._database, conversation, self.id, revision)

    def renew(self, held: Collection[str], distilling: Collection[str]) -> None:
        """The leases on the first of these conversations, and the claims in the second."""
        until = time.time() + TERM
        with self._database.writing() as db:
            db.executemany(
                "UPDATE conversations SET until = ? WHERE name = ? AND worker = ?",
                [(until, name, self.id) for name in held],
            )
            db.executemany(
                """UPDATE claims SET until = ?
                   WHERE conversation = (SELECT id FROM conversations WHERE name = ?) AND worker = ?""",
                [(until, name, self.id) for name in distilling],
            )

    def leave(self) -> None:
        """Give up every claim, so that the next worker need not wait for them to lapse."""
        with self._database.writing() as db:
            db.execute("DELETE FROM claims WHERE worker = ?", (self.id,))


class Lease:
    def __init__(self, database: Database, conversation: int, worker: str, revision: int) -> None:
        self._database, self._id, self.worker = database, conversation, worker
        self.revision = revision
        """The conversation's, as this worker last left or found it."""

    @contextlib.contextmanager
    def writing(self, durable: bool = False, changes: bool = True) -> Iterator[None]:
        """One transaction. Unless it `changes` nothing that others remember, it is a new revision."""
        with self._database.writing(durable) as db:
            ours = db.execute(
                """UPDATE conversations SET revision = revision + ?
                   WHERE id = ? AND revision = ? AND worker = ?""",
                (changes, self._id, self.revision, self.worker),
            )
            if not ours.rowcount:
                raise LeaseLostError(Text("archive.lease-lost"))
            yield
        self.revision += changes

    def claim(self, jobs: Collection[Job]) -> None:
        """These are now all of this worker's claims. Those of others that have lapsed go too."""
        values = {"id": self._id, "worker": self.worker, "now": time.time(), "term": TERM}
        with self._database.writing() as db:
            db.execute(
                f"DELETE FROM claims WHERE conversation = :id AND (worker = :worker OR NOT {_RUNS})", values
            )
            until = time.time() + TERM
            db.executemany(
                "INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(self._id, job.tier, job.first, job.last, job.tokens, self.worker, until) for job in jobs],
            )

    def release(self) -> None:
        with self._database.writing() as db:
            db.execute(
                "UPDATE conversations SET worker = '', until = 0 WHERE id = ? AND worker = ?",
                (self._id, self.worker),
            )
