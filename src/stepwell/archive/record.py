"""All that the archive holds of one conversation."""

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from stepwell.archive import codec
from stepwell.archive.blocks import Blocks
from stepwell.archive.database import Database
from stepwell.archive.originals import Originals
from stepwell.errors import NotFoundError
from stepwell.tower.ledger import State
from stepwell.tower.lines import Shape
from stepwell.tower.reasons import Reason
from stepwell.tower.view import View, assemble

LAST_REF = 2**62


@dataclass(frozen=True, slots=True)
class Pin:
    text: str
    after: int | None = None
    """The ref that it follows in the view, once it has been placed."""


@dataclass(slots=True)
class Spend:
    """Real tokens, as reported where they are."""

    calls: int = 0
    input: int = 0
    cached: int = 0
    """The part of the input that the provider read from its cache."""
    output: int = 0


@dataclass(slots=True)
class Notes:
    """What a conversation remembers beside its entries and blocks. New fields need defaults."""

    title: str = ""
    shape: Shape | None = None
    """Of the last request, with the window as the host gave it."""
    wrapper: int = 0
    scale: float = 1.0
    sent: int = 0
    """The estimate for the last request."""
    windows: dict[str, int] = field(default_factory=dict)
    """Limits learned from overflow errors, by model."""
    preamble: int = 0
    """How many leading system messages come before the first entry."""
    pins: list[Pin] = field(default_factory=list)
    secret: str = ""
    rewritten: int = 0
    """The last ref at the time that the view last changed other than by growing."""
    decision: Reason | None = None
    observation: Reason | None = None
    spend: Spend = field(default_factory=Spend)
    observer_spend: Spend = field(default_factory=Spend)
    host: dict[str, str | int | bool] = field(default_factory=dict)
    """Whatever the host must remember or wants shown. Never a credential."""
    defaults: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    """The settings below and above the saved ones, so that another process can draw the same lines."""


@dataclass(frozen=True, slots=True)
class Sample:
    at: int
    tokens: int
    """Of history, after any commit."""
    freed: int | None
    """Set at a commit."""


class Record:
    def __init__(self, database: Database, conversation: int, name: str, host: str) -> None:
        self._database, self.id, self.name, self.host = database, conversation, name, host
        self.originals = Originals(database, conversation)
        self.blocks = Blocks(database, conversation)

    def transaction(self, durable: bool = False) -> AbstractContextManager[object]:
        return self._database.writing(durable)

    def notes(self) -> Notes:
        with self._database.reading() as db:
            row = db.execute("SELECT state FROM conversations WHERE id = ?", (self.id,)).fetchone()
            if row is None:
                raise NotFoundError(f"the conversation {self.name} has been forgotten")
            return codec.decode(row[0], Notes)

    def save_notes(self, notes: Notes) -> None:
        with self._database.writing() as db:
            db.execute("UPDATE conversations SET state = ? WHERE id = ?", (codec.encode(notes), self.id))

    def touch(self) -> None:
        with self._database.writing() as db:
            db.execute("UPDATE conversations SET updated = ? WHERE id = ?", (time.time(), self.id))

    def view(self) -> View:
        listed = sorted(self.blocks.listing(State.IN_CONTEXT), key=lambda block: block.first)
        shown = [found for block in listed if (found := self.blocks.checkpoint(block.id))]
        gaps = zip([0, *(c.last for c in shown)], [*(c.first for c in shown), LAST_REF], strict=True)
        stored = (found for after, before in gaps for found in self.originals.read(after + 1, before - 1))
        return assemble(shown, (found.entry() for found in stored))

    def add_sample(self, tokens: int, freed: int | None) -> None:
        with self._database.writing() as db:
            db.execute(
                """INSERT INTO samples SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4
                   FROM samples WHERE conversation = ?1""",
                (self.id, int(time.time()), tokens, freed),
            )

    def samples(self) -> list[Sample]:
        with self._database.reading() as db:
            rows = db.execute(
                "SELECT at, tokens, freed FROM samples WHERE conversation = ? ORDER BY number", (self.id,)
            ).fetchall()
        return [Sample(*row) for row in rows]

    def add_handles(self, handles: Iterable[tuple[str, int]]) -> None:
        """Each handle, with the last ref that it reaches."""
        with self._database.writing() as db:
            rows = [(handle, self.id, last) for handle, last in handles]
            db.executemany("INSERT OR IGNORE INTO handles VALUES (?, ?, ?)", rows)
