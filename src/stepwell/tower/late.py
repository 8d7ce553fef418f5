"""Distilling late and wide: only for a commit that is about to come, and in as few calls as will do."""

import math
from collections.abc import Iterator, Sequence

from stepwell.tower.ledger import Job, Tower, cover, usable
from stepwell.tower.lines import Lines
from stepwell.tower.reasons import Reason
from stepwell.tower.stock import LEAST_PIECE, least_gain, runs_outside, worthwhile_gain
from stepwell.tower.view import Item, Step, View, checkpoints_of, protected_from, size

_STEPS_AHEAD = 4
"""A summary is given the time of so many steps, or of two units."""
_MOST_LEAD = 0.28
"""Of the trigger, for the two units."""
_STEPS_MEASURED = 8
_LEAST_STEPS = 1.5
"""In a call that follows the wide one, or a small window would make one for each step."""


def _due_at(view: View, lines: Lines) -> float:
    """The size of history at which the next commit is expected: past the trigger if it must gain more."""
    floor = size(checkpoints_of(view)) + size(view[protected_from(view, lines.protected_steps) :])
    return min(max(lines.trigger, floor + worthwhile_gain(lines, floor)), lines.ceiling)


def stock_late(tower: Tower, lines: Lines) -> tuple[list[Job], Reason]:
    """One wide job as the commit comes near, and smaller ones for what has come since."""
    view, total = tower.view, size(tower.view)
    due, step = _due_at(view, lines), _usual_step(view)
    lead = max(min(2 * lines.unit, _MOST_LEAD * lines.trigger), _STEPS_AHEAD * step)
    start = max(lines.target, due - lead)
    if total < start:
        numbers = {"size": total, "start": start, "trigger": due}
        return [], Reason("not-yet", {name: lines.real(value) for name, value in numbers.items()})
    # A block that lies across the protected steps cannot be committed, so expect the trigger early.
    steps_left = math.ceil(max(0, due - total) / (1.5 * step + 1))
    stop = protected_from(view, max(1, lines.protected_steps - steps_left))
    for block in usable(view, tower.blocks.values()) if stop < len(view) else ():
        if block.first < view[stop].first <= block.last:
            stop = len(tower.items(0, block.first - 1))

    spans, pending = cover(tower, stop), [job for job in tower.pending if job.tier == 1]
    runs = [run for span in spans if span.block is None for run in runs_outside(span.items, pending)]
    covered = sum(span.verbatim for span in spans) - sum(map(size, runs))
    # What is covered leaves the view, but its checkpoints come in and may fill their allowance.
    returns = max(0, lines.allowance - size(checkpoints_of(view)))
    needed = max(total, due + step) - lines.target
    wanted = needed + min(returns, needed / 2)

    jobs: list[Job] = []
    material, closing = 0, steps_left < _STEPS_AHEAD
    least = max(LEAST_PIECE, lines.unit / 2 if closing else 3 * lines.unit if covered else lines.unit)
    least = max(least, _LEAST_STEPS * step) if covered else least
    for run in runs:
        pieces = list(_wide_pieces(run, lines, wanted - covered))
        if not pieces:
            break
        read, last = sum(job.tokens for job in pieces), pieces[-1].last
        small = read < least or covered + read < least_gain(lines)
        # A gap between blocks never grows, so waiting would leave it there for good.
        if small and (last == view[stop - 1].last or (covered and last < run[-1].last)):
            material += read
        else:
            jobs += pieces
            covered += read

    frees = lines.real(covered - min(returns, covered / 3))
    stock: dict[str, int | str] = {"stock": frees, "needed": lines.real(needed)}
    if jobs:
        read = lines.real(sum(job.tokens for job in jobs))
        return jobs, Reason("distilling", {"spans": len(jobs), "tokens": read, **stock})
    if covered >= wanted:
        return [], Reason("stock-enough", stock)
    return [], Reason("not-worth-a-call", {"material": lines.real(material), "least": lines.real(least)})


def _usual_step(view: View) -> float:
    """The mean of the last few, less the largest: one paste says little of the next step."""
    sizes = sorted(item.tokens for item in view[-_STEPS_MEASURED:] if isinstance(item, Step))[:-1]
    return sum(sizes) / len(sizes) if sizes else 0


def _wide_pieces(run: Sequence[Item], lines: Lines, wanted: float) -> Iterator[Job]:
    """The run's first `wanted` tokens, in the fewest even pieces that one call can read."""
    whole = min(wanted, size(run))
    if whole <= 0:
        return
    each = whole / math.ceil(whole / max(lines.observer_input * 0.8, LEAST_PIECE))
    first, taken = 0, 0
    for at, item in enumerate(run):
        taken += item.tokens
        if taken >= min(each, wanted) or at + 1 == len(run):
            yield Job(1, run[first].first, item.last, tokens=taken)
            first, taken, wanted = at + 1, 0, wanted - taken
            if wanted <= 0:
                return
