"""What the page reads about conversations, from the archive alone."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from stepwell.archive.record import Record, Sample
from stepwell.archive.store import Archive
from stepwell.errors import InputError, NotFoundError
from stepwell.formats.transcript import write_entry
from stepwell.panel.live import Live
from stepwell.panel.reasons import with_cause_recognised
from stepwell.reading import status
from stepwell.reading.recall import Recall
from stepwell.reading.tools import MOST_HITS
from stepwell.settings.schema import Settings
from stepwell.tower.ledger import block_name
from stepwell.tower.message import ref_name
from stepwell.wording import Text

_PAGE_CHARS = 60_000
_PAGE_ENTRIES = 50
_MOST_SAMPLES = 600


def conversations(archive: Archive) -> list[dict[str, Any]]:
    """The most recently used first."""
    return [
        {"id": c.name, "host": c.host, "title": c.title, "updated": c.updated, "entries": c.entries}
        for c in archive.listing()
    ]


def overview(record: Record, settings: Settings, live: Live | None, seen: str | None) -> dict[str, Any]:
    """Only the version, if the page has `seen` it: the page asks every second, and measuring is not free."""
    notes, last = record.notes(), record.originals.last_ref()
    pending = sorted(record.claims(), key=lambda job: (job.first, job.tier))
    steerable = live is not None and live.engine.host.name == record.host
    state = repr((notes, last, pending, steerable, settings, record.blocks.listing()))
    version = hashlib.blake2b(state.encode(), digest_size=8).hexdigest()
    if version == seen:
        return {"version": version}
    described = status.describe(record, settings)
    for reason in filter(None, (described["decision"], described["observation"])):
        reason["numbers"] = with_cause_recognised(reason["numbers"])
    return {
        **described,
        "version": version,
        "steerable": steerable,
        "lastRef": last,
        "hostTokens": notes.host.tokens or None,
        "pending": [{"tier": job.tier, "first": job.first, "last": job.last} for job in pending],
        "samples": thin(record.samples()),
    }


def thin(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """Every commit, the last sample, and enough of the others to draw the climb between commits."""
    stride = len(samples) // _MOST_SAMPLES + 1
    return [
        {"number": number, **asdict(sample)}
        for number, sample in enumerate(samples, 1)
        if sample.freed is not None or number == len(samples) or (number - 1) % stride == 0
    ]


def block(record: Record, name: object) -> dict[str, Any]:
    """`checkpoint` is null until the block has been committed."""
    found = record.blocks.get(number := number_of("b", name))
    if found is None:
        raise NotFoundError(Text("block.missing", block=block_name(number)))
    shown = record.blocks.checkpoint(number)
    return {"summary": found.summary, "checkpoint": shown and shown.text}


def originals(record: Record, first: object, last: object) -> dict[str, Any]:
    """A page of whole entries, and the ref at which the next page begins."""
    start, end = number_of("m", first), number_of("m", last)
    rewound = not any(record.originals.read(end, end))
    entries: list[dict[str, str]] = []
    room = _PAGE_CHARS
    for archived in record.originals.read(start, end, rewound):
        if room <= 0 or len(entries) == _PAGE_ENTRIES:
            return {"entries": entries, "next": ref_name(archived.ref)}
        text = write_entry(archived.ref, archived.message).partition("\n")[2]
        entries.append({"ref": ref_name(archived.ref), "origin": archived.message.origin.value, "text": text})
        room -= len(text)
    return {"entries": entries, "next": None}


def search(record: Record, settings: Settings, query: object) -> list[dict[str, Any]]:
    return [asdict(hit) for hit in Recall(record, settings).search(query, MOST_HITS)]


def number_of(letter: str, name: object) -> int:
    """The number in a block's id (b00007) or a ref (m00012)."""
    if match := re.fullmatch(rf"{letter}([0-9]{{1,9}})", str(name)):
        return int(match[1])
    raise InputError(Text("panel.bad-id", letter=letter, name=f"{name!r:.40}"))
