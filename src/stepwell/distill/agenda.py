"""The model's todo list, and the plan that the user approved."""

from collections.abc import Iterable, Iterator

from stepwell.distill.calls import Exchange
from stepwell.tower.facts import Agenda

_MARKS = {"completed": "[x]", "in_progress": "[>]", "cancelled": "[-]"}


def agendas(calls: Iterable[Exchange]) -> Iterator[Agenda]:
    for exchange in calls:
        if exchange.result is None or exchange.did_nothing:
            continue
        if exchange.tool in ("todowrite", "updateplan", "writetodos"):
            items = exchange.arguments.get("todos", exchange.arguments.get("plan"))
            if isinstance(items, list):
                lines = [_line(item) for item in items if isinstance(item, dict)]
                yield Agenda(exchange.ref, "todo", "\n".join(lines) or "(empty)")
        elif exchange.tool == "exitplanmode" and "approved" in exchange.result.text[:80].lower():
            yield Agenda(exchange.ref, "plan", exchange.text("plan") or exchange.result.text)


def _line(item: dict[str, object]) -> str:
    return f"{_MARKS.get(str(item.get('status')), '[ ]')} {item.get('content') or item.get('step') or ''}"
