"""The body to forward: the client's own bytes, with the stored swaps in place of what they cover."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from stepwell.engine import Place, Prepared
from stepwell.formats import anthropic, thinking
from stepwell.formats.fields import Raw, mapping, mappings
from stepwell.formats.thinking import Remedy, Turn
from stepwell.formats.wires import MESSAGES
from stepwell.hosts.proxy import caching
from stepwell.hosts.proxy.carried import carried
from stepwell.hosts.proxy.request import Incoming
from stepwell.hosts.proxy.scanner import dump

Piece = bytes | memoryview


@dataclass(frozen=True, slots=True)
class Rewritten:
    body: bytes
    remedy: Remedy


def rewrite(request: Incoming, prepared: Prepared) -> Rewritten | None:
    """None if nothing changes."""
    cure = _remedy(request, prepared)
    if prepared.places == (Place(0, len(request.items)),) and not cure:
        return None
    history = b",".join(_history(request, prepared, cure))
    edits = [(request.origin, request.origin + request.items[-1].end, history)]
    if tools := _loaded(request, prepared):
        edits.append((*request.spans["tools"], dump(tools)))
    if cure.setting and "thinking" in request.spans:
        edits.append((*request.spans["thinking"], dump(cure.setting)))
    elif cure.setting:
        end = request.spans[request.wire.history][1]
        edits.append((end, end, b',"thinking":' + dump(cure.setting)))
    body, at = memoryview(request.body), 0
    pieces: list[Piece] = []
    for start, end, replacement in sorted(edits):
        pieces += [body[at:start], replacement]
        at = end
    return Rewritten(b"".join([*pieces, body[at:]]), cure)


def _remedy(request: Incoming, prepared: Prepared) -> Remedy:
    if request.wire is not MESSAGES:
        return Remedy()
    turns = {
        position: Turn(anthropic.thinks(raw), anthropic.calls(raw))
        for position in prepared.spoiled_positions()
        if (raw := request.answer(position))
    }
    return thinking.remedy(turns, mapping(request.fields.get("thinking")))


def _loaded(request: Incoming, prepared: Prepared) -> list[Raw]:
    """The tools, if some must be loaded from the start now that their references have left the view.

    `ToolParam.defer_loading` in the anthropic SDK: a deferred tool is loaded only
    where a `tool_reference` to it stands in the history.
    """
    tools = (
        mappings(request.fields.get("tools")) if request.wire is MESSAGES and prepared.loaded_tools else []
    )
    due = [
        tool for tool in tools if tool.get("defer_loading") and str(tool.get("name")) in prepared.loaded_tools
    ]
    loaded = [
        {k: v for k, v in tool.items() if k != "defer_loading"} if tool in due else tool for tool in tools
    ]
    return loaded if due else []


def _history(request: Incoming, prepared: Prepared, cure: Remedy) -> Iterator[Piece]:
    kept, format = carried(request, prepared.places), request.wire.format
    yield from map(dump, kept.summaries)
    waiting: list[Raw] = []
    marked = _to_mark(request, prepared)
    mark = caching.mark_for(request) if marked else {}
    for place in prepared.places:
        start, stop = place.start, place.stop
        if place.text:
            note = format.note(place.text)
            yield dump(caching.marked(note, mark) if place in marked else note)
            waiting += (raw for position, raw in kept.messages.items() if start <= position < stop)
            # Anthropic takes a system message only before an answer or at the end: skills/claude-api in
            # github.com/anthropics/skills.
            if request.wire is not MESSAGES:
                yield from map(dump, waiting)
                waiting = []
        elif place.keep:
            yield dump(format.clip(request.raw(start), place.keep, place.ref))
        elif place.ending:
            yield dump(format.with_ending(request.raw(start), place.ending))
        else:
            answers = (position for position in range(start, stop) if request.answer(position))
            if waiting and (answer := next(answers, None)) is not None:
                yield from _verbatim(request, start, answer, cure)
                yield from map(dump, waiting)
                start, waiting = answer, []
            yield from _verbatim(request, start, stop, cure)
    yield from map(dump, waiting)


def _to_mark(request: Incoming, prepared: Prepared) -> list[Place]:
    """A commit can keep the cache only up to a mark. The last checkpoint is the likeliest to change."""
    ours = list(takewhile(lambda place: place.text, prepared.places))
    while ours and ours[-1].start == ours[-1].stop:
        ours.pop()
    return ours[-2:][: caching.free_marks(request)] if ours else []


def _verbatim(request: Incoming, start: int, stop: int, cure: Remedy) -> Iterator[Piece]:
    for position in cure.stripped:
        if start <= position < stop:
            if start < position:
                yield request.source(start, position)
            if (raw := anthropic.without_thinking(request.raw(position)))["content"]:
                yield dump(raw)
            start = position + 1
    if start < stop:
        yield request.source(start, stop)
