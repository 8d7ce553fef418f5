"""What a request must hold though checkpoints cover it, in the form and the role that the client gave it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from stepwell.distill.standing import is_instruction
from stepwell.engine import Place
from stepwell.formats.fields import Raw, kind, mappings
from stepwell.formats.variants import essence
from stepwell.formats.wires import MESSAGES
from stepwell.hosts.proxy.request import Incoming
from stepwell.hosts.proxy.scanner import dump

_OF_TEXT = {"type", "name", "role", "content"}


@dataclass(frozen=True, slots=True)
class Carried:
    summaries: list[Raw]
    """The provider's own. It ignores what precedes them, so they go first."""
    messages: dict[int, Raw]
    """By position. Of one that a client repeats, only the last copy: they would fill the window."""


def carried(request: Incoming, places: Sequence[Place]) -> Carried:
    positions, summaries, latest = request.carried, [], {}
    for place in (place for place in places if place.text):
        for position in positions[bisect_left(positions, place.start) : bisect_left(positions, place.stop)]:
            raw = request.raw(position)
            if summary := request.wire.compaction(raw):
                summaries.append(summary)
            elif lasting := _lasting(request, raw):
                latest[dump(essence(lasting))] = position, lasting
    return Carried(summaries, dict(sorted(latest.values(), key=lambda pair: pair[0])))


def cost(request: Incoming, places: Sequence[Place]) -> int:
    found = carried(request, places)
    return sum(
        request.wire.format.read(raw).estimate() for raw in (*found.summaries, *found.messages.values())
    )


def _lasting(request: Incoming, raw: Raw) -> Raw | None:
    if kind(raw) == "tool_search_output":
        # Only tools that an item of the input lists can be called:
        # `ToolSearchOutput` and `AdditionalTools` in the openai SDK.
        return (
            {"type": "additional_tools", "role": "developer", "tools": raw["tools"]}
            if raw.get("tools")
            else None
        )
    if "content" not in raw or is_instruction(request.wire.format.read(raw)):
        return raw
    # Its text has passed, or is in the standing context. What it sets or adds is still in force.
    rest = {key: value for key, value in raw.items() if key != "content"}
    if parts := [part for part in mappings(raw["content"]) if "text" not in part]:
        return {**rest, "content": parts}
    if essence(rest).keys() <= _OF_TEXT:
        return None
    return {**rest, "content": []} if request.wire is MESSAGES else rest
