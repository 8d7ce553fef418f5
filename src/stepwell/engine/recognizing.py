"""Finding the conversation of a history that comes with no name."""

from collections.abc import Callable
from dataclasses import dataclass

from stepwell.archive.store import Archive, Scope
from stepwell.engine import restarts
from stepwell.engine.aligning import may_align
from stepwell.engine.conversation import Conversation
from stepwell.engine.history import Match, Unnamed, match

_MOST_RIVALS = 32
"""Conversations that are tried where the chains part."""


@dataclass(frozen=True, slots=True)
class Recognized:
    history: Unnamed
    """With the chains under which the archive has it."""
    match: Match | None
    summary: int | None = None
    """The position of the client's own summary, if the archive does not have that yet."""
    held: Conversation | None = None
    """While the archive cannot be reached: the one in memory that has the most of it."""


def recognize(
    archive: Archive, scope: Scope, history: Unnamed, conversation: Callable[[str], Conversation]
) -> Recognized:
    found, start = match(archive, scope, history.chains), 0
    summary = restarts.summary_in(history, found.known if found else 0)
    # What precedes a stored summary cannot be found by its chains, so the search may have leapt over it.
    if summary and (later := match(archive, scope, history.chains, summary)):
        found, start, summary = later, summary, None
    known = found.known if found else 0
    if known == len(history.chains) or len(history.chains) == 1 or (found and not found.rivals):
        return Recognized(history, found, summary)

    names = found.rivals if found else archive.recent(scope, _MOST_RIVALS)
    records = filter(None, map(archive.find, names[:_MOST_RIVALS]))
    likely = (conversation(record.name) for record in records if may_align(history, known, record))
    alignments = [aligned for one in likely if (aligned := one.aligned(history, known))]
    best = max(alignments, key=lambda aligned: aligned.length, default=None)
    if best is None or any(map(best.conflicts, alignments)) or (best.blanks and len(names) > _MOST_RIVALS):
        return Recognized(history, found, summary)
    history = best.of(history)
    summary = None if summary is None or summary < best.length else summary
    return Recognized(history, match(archive, scope, history.chains, start), summary)
