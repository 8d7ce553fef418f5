"""The body to forward: the client's own bytes, with the stored swaps in place of what they cover."""

from dataclasses import dataclass
from itertools import takewhile

from stepwell.engine import Place, Prepared
from stepwell.formats.fields import Raw, mapping, mappings
from stepwell.formats.thinking import Remedy
from stepwell.formats.wires import MESSAGES
from stepwell.hosts.arranging.arrangement import arranged, remedy_for
from stepwell.hosts.arranging.carried import carried
from stepwell.hosts.proxy import caching
from stepwell.hosts.proxy.request import Incoming
from stepwell.hosts.proxy.scanner import dump


@dataclass(frozen=True, slots=True)
class Rewritten:
    body: bytes
    remedy: Remedy


def rewrite(request: Incoming, prepared: Prepared) -> Rewritten | None:
    """None if nothing changes."""
    cure = remedy_for(request, prepared, mapping(request.fields.get("thinking")))
    if prepared.places == (Place(0, len(request.items)),) and not cure:
        return None
    draft = arranged(request, prepared, carried(request, prepared.places), cure, _marks(request, prepared))
    history = b",".join(
        request.source(item.start, item.stop) if isinstance(item, range) else dump(item) for item in draft
    )
    edits = [(request.origin, request.origin + request.items[-1].end, history)]
    if tools := _loaded(request, prepared):
        edits.append((*request.spans["tools"], dump(tools)))
    if cure.setting and "thinking" in request.spans:
        edits.append((*request.spans["thinking"], dump(cure.setting)))
    elif cure.setting:
        end = request.spans[request.wire.history][1]
        edits.append((end, end, b',"thinking":' + dump(cure.setting)))
    body, at = memoryview(request.body), 0
    pieces: list[bytes | memoryview] = []
    for start, end, replacement in sorted(edits):
        pieces += [body[at:start], replacement]
        at = end
    return Rewritten(b"".join([*pieces, body[at:]]), cure)


def _marks(request: Incoming, prepared: Prepared) -> dict[Place, Raw]:
    """A commit can keep the cache only up to a mark. The last checkpoint is the likeliest to change."""
    ours = [] if prepared.plain else list(takewhile(lambda place: place.text, prepared.places))
    while ours and ours[-1].start == ours[-1].stop:
        ours.pop()
    marked = ours[-2:][: caching.free_marks(request)] if ours else []
    return dict.fromkeys(marked, caching.mark_for(request)) if marked else {}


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
