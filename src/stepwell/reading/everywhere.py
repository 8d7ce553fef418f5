"""Search over all conversations, for the command line and the panel."""

import contextlib
from dataclasses import asdict
from typing import Any

from stepwell.archive.store import Archive
from stepwell.errors import NotFoundError
from stepwell.reading.recall import checked_query, hits_of


def search_all(archive: Archive, query: object, limit: int, user_only: bool = False) -> list[dict[str, Any]]:
    """Each hit as JSON, with the conversation that holds it."""
    hits = []
    for found in archive.search(checked_query(query), limit, user_only):
        with contextlib.suppress(NotFoundError):  # Forgotten meanwhile.
            notes, (hit,) = found.record.notes(), hits_of(found.record, [found.passage])
            place = {"conversation": found.record.name, "title": notes.title, "folder": notes.folder}
            hits.append(place | asdict(hit))
    return hits
