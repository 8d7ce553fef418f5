"""Which spans of history to distill: by shortfall, oldest first."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import accumulate

from stepwell.tower.checkpoint import FRAME
from stepwell.tower.ledger import Job, Tower, cover, usable
from stepwell.tower.lines import Lines
from stepwell.tower.reasons import Reason
from stepwell.tower.view import Item, View, protected_from, size

_GAIN_PER_KEPT = 2 / 3
LEAST_PIECE = 2 * FRAME + 100
"""Below this, no summary can be clearly smaller than its source."""


class Demand(Enum):
    AHEAD = "enough for the commit that the trigger will ask for"
    TARGET = "enough to reach the target now"
    ALL = "everything outside the protected zone"


def worthwhile_gain(lines: Lines, floor: float) -> float:
    """Two units; more where protected steps keep the view high, since all that stays is paid for again.

    The cap keeps the band: a view at the trigger whose floor is the target always gains enough.
    """
    return max(least_gain(lines), min(floor * _GAIN_PER_KEPT, lines.trigger - lines.target))


def least_gain(lines: Lines) -> float:
    return 2 * lines.unit


def stock(tower: Tower, lines: Lines, demand: Demand, early: bool) -> tuple[list[Job], Reason]:
    """The first-tier jobs to start. `early` reaches into the protected zone, to hide a model's delay."""
    total = size(tower.view)
    if total < lines.target and demand is not Demand.ALL:
        return [], Reason("below-target", {"size": lines.real(total), "target": lines.real(lines.target)})
    zone = protected_from(tower.view, lines.protected_steps)
    zone_ref = tower.view[zone].first if zone < len(tower.view) else float("inf")
    # The last step may still grow, so no block ever ends with it.
    stop = protected_from(tower.view, 1) if early and demand is Demand.AHEAD else zone
    # A ready block that reaches past the stop frees nothing yet, and its start needs no second block.
    for block in usable(tower.view, tower.blocks.values()) if stop < len(tower.view) else ():
        if block.first < tower.view[stop].first <= block.last:
            stop = len(tower.items(0, block.first - 1))
    spans = cover(tower, stop)
    pending = [job for job in tower.pending if job.tier == 1]
    covered = sum(span.verbatim for span in spans if span.block)
    runs: list[list[Item]] = []
    for span in spans:
        if span.block is None:
            free = list(runs_outside(span.items, pending))
            covered += span.verbatim - sum(map(size, free))
            runs += free

    # What is covered leaves the view, but its checkpoints come in and may fill their allowance.
    shown = total - sum(span.verbatim for span in spans) - size(tower.view[stop:])
    goal = {Demand.AHEAD: max(total, lines.trigger) + lines.unit, Demand.TARGET: total, Demand.ALL: 2 * total}
    needed = goal[demand] - (0 if demand is Demand.ALL else lines.target)

    def frees(verbatim: float) -> float:
        return max(0, verbatim - min(max(0, lines.allowance - shown), verbatim / 3))

    urgent = demand is not Demand.AHEAD or total > lines.trigger
    edge = _coming_edge(tower.view, lines, zone) if early else range(0)
    jobs: list[Job] = []
    material = 0
    for run in runs:
        at_end = run[-1] is tower.view[stop - 1]
        for job, whole in pieces(run, lines, zone_ref if urgent else None, edge):
            if frees(covered) >= needed:
                break
            # A gap between blocks never grows, so waiting for a unit would leave it there for good.
            last_piece = urgent and job.last < zone_ref and job.tokens >= LEAST_PIECE
            worthwhile = demand is not Demand.AHEAD or covered + job.tokens >= least_gain(lines)
            if whole or not at_end or (last_piece and worthwhile):
                jobs.append(job)
                covered += job.tokens
            else:
                material += job.tokens

    numbers: dict[str, int | str] = {"stock": lines.real(frees(covered)), "needed": lines.real(needed)}
    if jobs:
        read = lines.real(sum(job.tokens for job in jobs))
        return jobs, Reason("distilling", {"spans": len(jobs), "tokens": read, **numbers})
    if frees(covered) >= needed:
        return [], Reason("stock-enough", numbers)
    return [], Reason("under-a-unit", {"material": lines.real(material), "unit": lines.real(lines.unit)})


def _coming_edge(view: View, lines: Lines, zone: int) -> range:
    """The refs near which the protected zone will begin at the trigger, if that may keep us off the target.

    A block that lies across that edge stays verbatim as a whole, so blocks there are made half as large.
    """
    protected = size(view[zone:])
    if protected + lines.allowance + lines.unit / 2 <= lines.target:
        return range(0)
    edge, ends = lines.trigger - protected, list(accumulate(item.tokens for item in view))
    start, stop = (bisect_left(ends, edge + lines.unit * side) for side in (-0.5, 0.25))
    return (
        range(view[start].first, view[min(stop, len(view) - 1)].last + 1) if start < len(view) else range(0)
    )


def runs_outside(items: Iterable[Item], jobs: Sequence[Job]) -> Iterator[list[Item]]:
    """The runs of adjacent items that none of the jobs covers."""
    run: list[Item] = []
    for item in items:
        if not any(job.first <= item.first <= job.last for job in jobs):
            run.append(item)
        elif run:
            yield run
            run = []
    if run:
        yield run


def pieces(
    run: Sequence[Item], lines: Lines, cut: float | None = None, edge: range = range(0)
) -> Iterator[tuple[Job, bool]]:
    """The run as jobs of a unit each, and whether each is a whole one. None straddles the ref `cut`."""
    unit = max(min(lines.unit, lines.observer_input * 0.8), LEAST_PIECE)
    first, taken = 0, 0
    for at, item in enumerate(run):
        taken += item.tokens
        ends = at + 1 == len(run) or (run[at + 1].first == cut and taken >= LEAST_PIECE)
        near = item.last >= edge.start and run[first].first < edge.stop
        whole = taken >= (max(unit / 2, LEAST_PIECE) if near else unit)
        if whole or ends:
            yield Job(1, run[first].first, item.last, tokens=taken), whole
            first, taken = at + 1, 0
