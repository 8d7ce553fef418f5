"""Summaries made by rule: what was run, what failed, and the model's own last word.

What was asked and what was changed stand in the checkpoint anyway, as facts.
"""

import re
from collections.abc import Sequence

from stepwell.distill.calls import BAD_EXIT, Exchange, exchanges
from stepwell.tower import tokens
from stepwell.tower.facts import shorten
from stepwell.tower.ledger import Block
from stepwell.tower.message import Entry, Origin, ref_name

_RAN, _FAILED, _WROTE, _EARLIER = "Ran: ", "Failed: ", "The model wrote: ", "Earlier: "
_SHARES = {_EARLIER: 3, _RAN: 4, _FAILED: 3, _WROTE: 3}
_BETWEEN = " ‖ "
_ITEM_TOKENS = 40
_ERROR_LINE = re.compile(r"^.{0,200}(?:Error|error|ERROR|FAILED|Exception|denied|not found).*$", re.MULTILINE)


def digest_of_entries(entries: Sequence[Entry], size: int) -> str:
    calls = list(exchanges(entries))
    spoken = [
        entry for entry in entries if entry.message.origin is Origin.MODEL and entry.message.text.strip()
    ]
    lists = {
        _RAN: [_describe(exchange) for exchange in calls],
        _FAILED: [failure for exchange in calls if (failure := _failure(exchange))],
        _WROTE: [f"{ref_name(entry.ref)} {entry.message.text[:1000]}" for entry in spoken],
    }
    return _write(lists, size) or f"{len(entries)} messages, with no tool call or answer among them."


def digest_of_blocks(children: Sequence[Block], size: int) -> str:
    lists: dict[str, list[str]] = {label: [] for label in _SHARES}
    for child in children:
        if not child.digest:
            lists[_EARLIER].append(child.summary)
            continue
        for line in child.summary.splitlines():
            if label := next((label for label in _SHARES if line.startswith(label)), None):
                lists[label] += line.removeprefix(label).split(_BETWEEN)
    return _write(lists, size) or "Messages with no tool call or answer among them."


def _describe(exchange: Exchange) -> str:
    what = exchange.command or f"{exchange.call.name} {exchange.path or exchange.call.arguments[:200]}"
    return what[:1000]


def _failure(exchange: Exchange) -> str:
    if exchange.result is None:
        return ""
    text = exchange.result.text
    if not exchange.did_nothing and not (exchange.command and BAD_EXIT.search(text[:200] + text[-200:])):
        return ""
    errors = _ERROR_LINE.findall(text[-4000:])
    cause = errors[-1] if errors else text.strip()[:200]
    return f"{ref_name(exchange.result_ref)} {shorten(_describe(exchange), 12)} → {cause[:400]}"


def _write(lists: dict[str, list[str]], size: int) -> str:
    """Each list gets its share of the size, and keeps its newest items."""
    labels = [label for label in _SHARES if lists.get(label)]
    lines = []
    for label in labels:
        room = size * _SHARES[label] / sum(_SHARES[other] for other in labels)
        items = list(dict.fromkeys(reversed(lists[label])))
        each = max(_ITEM_TOKENS, room / len(items)) if label == _EARLIER else _ITEM_TOKENS
        kept: list[str] = []
        for item in items:
            short = shorten(" ".join(item.split()), max(16, min(each, room)))
            room -= tokens.estimate(short) + 1
            if kept and room < 0:
                break
            kept.append(short)
        lines.append(label + _BETWEEN.join(reversed(kept)))
    return "\n".join(lines)
