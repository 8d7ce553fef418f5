"""What a person, or the sweep, can see of a conversation and ask of it between its steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepwell.archive.notes import Notes
from stepwell.engine.hold import Hold
from stepwell.engine.jobs import Jobs, digester, job_for
from stepwell.engine.windows import lines_for
from stepwell.errors import InputError, NotFoundError
from stepwell.settings.schema import Settings
from stepwell.tower.ledger import Block, Job, Tower, block_name, usable
from stepwell.tower.lines import Lines
from stepwell.tower.merge import merge_job
from stepwell.tower.reasons import Reason
from stepwell.tower.stock import Demand, stock
from stepwell.tower.view import Checkpoint, size
from stepwell.wording import Text


@dataclass(frozen=True, slots=True)
class Snapshot:
    notes: Notes
    tower: Tower
    """Its pending jobs are those of every worker."""
    settings: Settings
    native: bool
    """Compaction is left to the host's own engine."""
    has_summarizer: bool
    trouble: Reason | None
    """Why the summarizer is being backed off from."""
    backing_off: bool

    @property
    def lines(self) -> Lines:
        return lines_for(self.notes, self.settings)

    @property
    def excess(self) -> int:
        """How many tokens the history is over the target."""
        return max(0, self.lines.real(size(self.tower.view) - self.lines.target))

    @property
    def shortfall(self) -> int:
        """The tokens that a model would have to read for a commit to reach the target now."""
        jobs, _ = stock(self.tower, self.lines, Demand.TARGET, early=False)
        return self.lines.real(sum(job.tokens for job in jobs))


def merge(hold: Hold, jobs: Jobs, blocks: Sequence[int]) -> None:
    tower = hold.state.tower
    shown = {item.block: at for at, item in enumerate(tower.view) if isinstance(item, Checkpoint)}
    if absent := [block_name(block) for block in blocks if block not in shown]:
        raise InputError(Text("block.not-shown", block=absent[0]))
    ordered = sorted(set(blocks), key=shown.__getitem__)
    if len(ordered) < 2 or shown[ordered[-1]] - shown[ordered[0]] >= len(ordered):
        raise InputError(Text("block.apart"))
    job = merge_job([tower.blocks[block] for block in ordered])
    others: list[Block | Job] = [*usable(tower.view, tower.blocks.values()), *tower.pending]
    for other in others:
        if other.tier >= job.tier and other.first <= job.last and job.first <= other.last:
            raise InputError(Text("block.taken"))
    if jobs.summarizer is None:
        hold.save([digester(hold, lines_for(hold.notes, hold.settings))(tower, job)])
    else:
        _start(hold, jobs, job, None)


def redo(hold: Hold, jobs: Jobs, block: int) -> None:
    found = hold.record.blocks.get(block)
    if found is None or not hold.state.holds(found.last):
        raise NotFoundError(Text("block.foreign", block=block_name(block)))
    _start(hold, jobs, job_for(found, hold.record), block)


def _start(hold: Hold, jobs: Jobs, job: Job, redo: int | None) -> None:
    if jobs.summarizer is None:
        raise InputError(Text("block.no-model"))
    lines = lines_for(hold.notes, hold.settings)
    if job not in hold.state.tower.pending and not jobs.start(hold, job, lines, redo):
        raise InputError(str(trouble) if (trouble := jobs.trouble()) else Text("block.no-summarizer"))
