"""What a list shows of a conversation. It stands in columns beside the notes, so a list decodes nothing."""

from dataclasses import dataclass, fields, replace

from stepwell.archive import codec
from stepwell.archive.body import Body
from stepwell.archive.database import Connection
from stepwell.archive.notes import Notes, caption
from stepwell.archive.search.text import fold

_ENDING = 200
"""Entries among which the user's last words are looked for."""


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    latest: str
    folder: str
    model: str
    tokens: int
    """Of the last request."""
    cost: float
    native: float
    """The estimate for the host's own compaction."""
    currency: str


COLUMNS = ", ".join(field.name for field in fields(Card))
_SETTING = ", ".join(f"{field.name} = ?" for field in fields(Card))


def save_notes(db: Connection, conversation: int, notes: Notes) -> None:
    bill, model = notes.bill, notes.shape.model if notes.shape else ""
    texts = [storable(text) for text in (notes.title, notes.latest, notes.folder, model)]
    figures = round(notes.sent * notes.scale), float(bill.requests + bill.summaries), float(bill.native)
    db.execute(
        f"UPDATE conversations SET state = ?, about = ?, {_SETTING} WHERE id = ?",
        (
            codec.encode(notes),
            fold("\n".join(texts)),
            *texts,
            *figures,
            storable(bill.currency),
            conversation,
        ),
    )


def storable(text: str) -> str:
    """No database takes a lone surrogate for text, and PostgreSQL takes no NUL."""
    return text.encode(errors="replace").decode().replace("\0", " ")


def fill(db: Connection) -> None:
    """For conversations from before there were cards. A damaged one keeps an empty card."""
    for id, state in db.execute("SELECT id, state FROM conversations").fetchall():
        if codec.is_intact(state):
            save_notes(db, id, replace(codec.decode(state, Notes), latest=_latest(db, id)))


def _latest(db: Connection, conversation: int) -> str:
    rows = db.execute(
        """SELECT body FROM entries JOIN messages ON id = message
           WHERE conversation = ? AND position IS NOT NULL ORDER BY ref DESC LIMIT ?""",
        (conversation, _ENDING),
    )
    said = (
        codec.decode(body, Body).message.said
        for (body,) in iter(rows.fetchone, None)
        if codec.is_intact(body)
    )
    return caption(next(filter(None, said), ""))
