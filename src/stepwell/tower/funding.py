"""Sharing the checkpoints' allowance: the user's words, then changed files and the agenda, then terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stepwell.tower import tokens
from stepwell.tower.checkpoint import Sheet, frame_cost
from stepwell.tower.facts import BRIEF, Quote, by_priority, latest_agendas, shorten, term_cost
from stepwell.tower.ledger import Block
from stepwell.tower.lines import Lines

WORDS_FLOOR = 0.4
"""The share of the allowance that facts get even when long summaries have used it up."""
_LABELS = 25


@dataclass(slots=True)
class _Purse:
    left: float
    short: bool = False

    def take(self, cost: float, keep: float = 0) -> bool:
        if cost > self.left - keep:
            self.short = True
            return False
        self.left -= cost
        return True


def fund(
    blocks: Sequence[Block], room: float, lines: Lines, latest: bool, recent: str
) -> tuple[list[Sheet], bool]:
    """What each of these blocks shows within the room, and whether anything was left out for lack of it.

    `latest` says that no user message follows them. `recent` is text that stays in view, so its terms
    need no listing.
    """
    sheets = [Sheet(block) for block in blocks]
    free = room - sum(frame_cost(block, lines) + _LABELS * bool(block.facts.quotes) for block in blocks)
    purse = _Purse(max(free, min(room, lines.allowance * WORDS_FLOOR)))
    beyond = purse.left - free  # Borrowed for words; terms must not spend it.

    owner = {quote: sheet for sheet in sheets for quote in sheet.block.facts.quotes}
    ranked = by_priority(list(owner), latest)
    agendas = latest_agendas(agenda for block in blocks for agenda in block.facts.agendas)
    others = sum(term_cost(str(change)) for block in blocks for change in block.facts.changes)
    others += sum(tokens.estimate(agenda.text) + 12 for agenda in agendas)
    held = min(others, purse.left / 4)
    for quote in ranked:
        if purse.take(quote.cost(BRIEF), keep=held):
            owner[quote].quotes[quote] = BRIEF
    if latest and ranked:
        owner[ranked[0]].latest = ranked[0]

    held = min(purse.left / 2, sum(tokens.estimate(agenda.text) + 12 for agenda in agendas))
    for sheet in reversed(sheets):
        newest = reversed(sheet.block.facts.changes)
        sheet.changes = [change for change in newest if purse.take(term_cost(str(change)), keep=held)][::-1]
    for place, agenda in enumerate(agendas):
        text = shorten(agenda.text, max(purse.left / (len(agendas) - place + 1), BRIEF / 2))
        purse.short |= text != agenda.text
        if text and purse.take(tokens.estimate(text) + 12):
            sheet = next(sheet for sheet in sheets if agenda in sheet.block.facts.agendas)
            sheet.agendas.append(replace(agenda, text=text))

    # Long messages get most of what is left, terms the rest, and long messages whatever terms leave.
    _lengthen(ranked, owner, purse, keep=purse.left * 0.4)
    _list_terms(sheets, purse, beyond, recent)
    _lengthen(ranked, owner, purse, keep=0)
    return sheets, purse.short or beyond > 0


def _lengthen(ranked: Sequence[Quote], owner: dict[Quote, Sheet], purse: _Purse, keep: float) -> None:
    for quote in ranked:
        sheet = owner[quote]
        granted = sheet.quotes.get(quote)
        if granted is None or (missing := tokens.estimate(quote.text) - granted) <= 0:
            continue
        # A checkpoint that is mostly quotation would free nothing.
        worthwhile = min(missing, max(0, sheet.block.source / 2 - sum(sheet.quotes.values())))
        more = min(worthwhile, max(0, purse.left - keep))
        purse.short |= more < worthwhile and not keep
        purse.left -= more
        sheet.quotes[quote] += more


def _list_terms(sheets: Sequence[Sheet], purse: _Purse, keep: float, recent: str) -> None:
    listed = {change.path for sheet in sheets for change in sheet.changes}
    for sheet in reversed(sheets):
        room = sheet.block.source / 4
        for term in sheet.block.facts.terms:
            if term in listed or term in recent or term in sheet.block.summary:
                continue
            if (room := room - term_cost(term)) < 0:
                break
            if not purse.take(term_cost(term), keep):
                return
            listed.add(term)
            sheet.terms.append(term)
