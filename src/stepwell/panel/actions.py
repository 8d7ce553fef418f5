"""The panel's buttons. Each answers with an outcome code, which the page puts into words."""

from collections.abc import Mapping
from typing import Any

from stepwell.archive.record import Record
from stepwell.errors import InputError, NotFoundError
from stepwell.panel.live import Live
from stepwell.panel.reading import number_of
from stepwell.tower.stock import Demand
from stepwell.wording import Text

_ON_A_CONVERSATION = ("distill", "commit", "merge", "redo")


def perform(live: Live | None, record: Record | None, request: Mapping[str, Any]) -> dict[str, str]:
    action = request.get("action")
    if action not in (*_ON_A_CONVERSATION, "compact-all"):
        raise InputError(Text("panel.no-action", action=f"{action!r:.40}"))
    if live is None:
        raise InputError(Text("panel.reads-only"))
    if action == "compact-all":
        live.compact_all()
        return {"outcome": "sweeping"}
    if record is None:
        raise NotFoundError(Text("conversation.missing"))
    if record.host != live.engine.host.name:
        raise InputError(Text("panel.other-host", host=record.host))
    if action == "commit":
        return {"outcome": _commit(live, record)}
    if action == "distill":
        return {"outcome": _distill(live, record)}

    names = request.get("blocks")
    if not isinstance(names, list) or not names or (action == "redo" and len(names) > 1):
        raise InputError(Text("panel.bad-blocks"))
    blocks = [number_of("b", name) for name in names]
    with live.hold(record.name) as conversation:
        if action == "merge":
            conversation.merge(blocks)
        else:
            conversation.redo(blocks[0])
    return {"outcome": "merging" if action == "merge" else "redoing"}


def _distill(live: Live, record: Record) -> str:
    with live.hold(record.name) as conversation:
        before = record.blocks.last_id()
        conversation.distill(Demand.ALL)
        now = conversation.snapshot()
        started = now.tower.pending or record.blocks.last_id() > before
        if not started and now.trouble:
            return "summarizer-down"
    return "distilling" if started else "nothing-to-distill"


def _commit(live: Live, record: Record) -> str:
    if not live.commit(record.name):
        return "commit-queued"
    decision = record.notes().decision
    return "committed" if decision and "after" in decision.numbers else "nothing-committed"
