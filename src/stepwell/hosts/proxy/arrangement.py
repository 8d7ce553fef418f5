"""Where our texts and the carried messages go among the client's, so that any provider takes the order.

Our texts become part of a user's message wherever one is beside them. In the plain form, for an upstream that
has refused the usual one, they have no cache mark, and carried instructions are text among them.
"""

from collections.abc import Iterator
from itertools import takewhile

from stepwell.engine import Place, Prepared
from stepwell.formats import anthropic
from stepwell.formats.fields import Raw, kind, mappings
from stepwell.formats.joining import is_users, joined
from stepwell.formats.thinking import Remedy
from stepwell.formats.wires import MESSAGES
from stepwell.hosts.proxy import caching
from stepwell.hosts.proxy.carried import carried
from stepwell.hosts.proxy.draft import Draft
from stepwell.hosts.proxy.request import Incoming

_BEFORE_THE_USER = {"role": "assistant", "content": "…"}
"""Mistral's templates want an answer between a tool's result and the user."""
_BETWEEN_UPDATES = {"type": "message", "role": "developer", "content": "The settings change again."}
"""OpenAI refuses two updates in a row: the reasoning guide at developers.openai.com."""


def arranged(request: Incoming, prepared: Prepared, cure: Remedy) -> Draft:
    kept, arranging = carried(request, prepared.places), _Arranging(request, prepared.plain)
    for summary in kept.summaries:
        arranging.draft.add(summary)
    marked = _to_mark(request, prepared)
    mark = caching.mark_for(request) if marked else {}
    for place in prepared.places:
        if place.text:
            note = request.wire.format.note(place.text)
            arranging.ours(caching.marked(note, mark) if place in marked else note, place.follows)
            for position, raw in kept.messages.items():
                if place.start <= position < place.stop:
                    arranging.carry(raw)
        else:
            for item in _shown(request, place, cure):
                arranging.theirs(item)
    return arranging.end()


class _Arranging:
    def __init__(self, request: Incoming, plain: bool) -> None:
        self.draft, self._request, self._plain = Draft(request), request, plain
        self._notes: list[Raw] = []
        self._instructions: list[Raw] = []
        """Both wait for their place."""

    def ours(self, note: Raw, follows: bool) -> None:
        if follows and not self._notes and self.draft.last:
            self.draft.add_to_users(note)
        else:
            self._notes.append(note)

    def carry(self, raw: Raw) -> None:
        wire, content = self._request.wire, raw.get("content")
        if self._plain and content and all("text" in part for part in mappings(content)):
            self._notes.append(wire.format.note(wire.format.read(raw).text))
        elif wire is MESSAGES and content:
            self._instructions.append(raw)
        else:
            if kind(raw) == kind(self.draft.last) == "configuration_update":
                self.draft.add(_BETWEEN_UPDATES)
            self.draft.add(raw)

    def theirs(self, item: Raw | range) -> None:
        while item and (self._notes or self._instructions):
            first = self._request.raw(item[0]) if isinstance(item, range) else item
            whole = item[:1] if isinstance(item, range) else item
            item = item[1:] if isinstance(item, range) else {}
            if self._notes and is_users(first):
                self._put_notes(first)
                continue
            self._put_notes()
            if first.get("role") == "assistant":
                self._put_instructions(at_end=False)
            self.draft.add(whole)
        self.draft.add(item)

    def end(self) -> Draft:
        self._put_notes()
        self._put_instructions(at_end=True)
        return self.draft

    def _put_notes(self, before: Raw | None = None) -> None:
        if not self._notes:
            return
        draft, notes, self._notes = self.draft, self._notes, []
        if self._plain and draft.last.get("role") == "tool":
            draft.add(_BEFORE_THE_USER)
        earlier = [draft.pop()] if before is None and is_users(draft.last) else []
        messages = [*earlier, *notes, *filter(None, [before])]
        draft.add(joined(before or messages[0], messages, self._request.wire.text_type))

    def _put_instructions(self, at_end: bool) -> None:
        """Anthropic takes a system message only after a user's, and before an answer or at the end.

        From skills/claude-api in github.com/anthropics/skills, and the API's own errors.
        """
        draft, messages = self.draft, self._instructions
        if not messages:
            return
        if draft.last.get("role") == "system" and (at_end or "clear_at" not in draft.last):
            messages = [*messages, draft.pop()]
        elif not is_users(draft.last):
            return
        settings = {key: value for message in messages for key, value in message.items()}
        draft.add(joined(settings, messages))
        self._instructions = []


def _shown(request: Incoming, place: Place, cure: Remedy) -> Iterator[Raw | range]:
    format, start, stop = request.wire.format, place.start, place.stop
    if place.keep:
        yield format.clip(request.raw(start), place.keep, place.ref)
    elif place.ending:
        yield format.with_ending(request.raw(start), place.ending)
    else:
        for position in cure.stripped:
            if start <= position < stop:
                yield range(start, position)
                yield anthropic.without_thinking(request.raw(position))
                start = position + 1
        yield range(start, stop)


def _to_mark(request: Incoming, prepared: Prepared) -> list[Place]:
    """A commit can keep the cache only up to a mark. The last checkpoint is the likeliest to change."""
    ours = [] if prepared.plain else list(takewhile(lambda place: place.text, prepared.places))
    while ours and ours[-1].start == ours[-1].stop:
        ours.pop()
    return ours[-2:][: caching.free_marks(request)] if ours else []
