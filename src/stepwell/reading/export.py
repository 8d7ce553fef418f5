"""A conversation's originals as JSON Lines."""

import json
from collections.abc import Iterator

from stepwell.archive.record import Record
from stepwell.formats.logs.export import header, line


def exported(record: Record) -> Iterator[str]:
    """ASCII, which no Windows pipe garbles. Of a damaged archive it gives what can be read, then raises."""
    shape = record.notes().shape
    yield json.dumps(header(record.name, record.host, shape.model if shape else ""))
    for archived in record.originals.salvage():
        yield json.dumps(line(archived.ref, archived.message, archived.raw, archived.position is None))
