"""The pure policy on its own: no archive, thread or clock. Summaries arrive when the caller says so."""

from dataclasses import replace

from stepwell.distill.making import Material, make_block, make_digest
from stepwell.tower.ledger import Job, State, Tower, states, still_wanted
from stepwell.tower.merge import summary_size
from stepwell.tower.message import Entry
from stepwell.tower.plan import Occasion, observe, observe_by_rule, plan
from stepwell.tower.stock import Demand
from stepwell.tower.view import Checkpoint, extend


class Simulation:
    """`ledger` has every block ever made. Each summary is as long as the policy asks for."""

    def __init__(self, lines, with_model=True):
        self.lines, self.with_model = lines, with_model
        self.tower, self.entries, self.ledger = Tower(), [], {}
        self.closed = set()
        """Refs at which a step was committed while it was the last, so that nothing could join it."""
        self.demand, self.observation = Demand.AHEAD, None

    def add(self, messages):
        entries = [Entry.of(ref, message) for ref, message in enumerate(messages, len(self.entries) + 1)]
        self.entries += entries
        self.tower = replace(self.tower, view=extend(self.tower.view, entries))

    def decide(self, occasion=Occasion.REQUEST):
        if not self.with_model:
            digests, self.observation = observe_by_rule(self.tower, self.lines, self.demand, self._digest)
            self._keep(digests)
        planned = plan(self.tower, self.lines, occasion, self._digest, len(self.entries))
        self._keep(planned.digests)
        if planned.commits:
            found, blocks = states(planned.view, self.tower.blocks), self.tower.blocks
            still_open = {id: blocks[id] for id in found if found[id] in (State.READY, State.IN_CONTEXT)}
            self.tower = replace(self.tower, view=planned.view, blocks=still_open)
            if isinstance(planned.view[-1], Checkpoint):
                self.closed.add(planned.view[-1].last)
        self._order()
        return planned

    def deliver(self, arrives=lambda job: True):
        """Offer each pending job once, and then the jobs that those lead to."""
        offered = set()
        while waiting := sorted(self.tower.pending - offered, key=lambda job: (job.first, job.tier)):
            for job in waiting:
                offered.add(job)
                if arrives(job):
                    self._summarize(job)
            self._order()

    def _order(self):
        if self.with_model:
            jobs, self.observation = observe(self.tower, self.lines, self.demand)
            assert all(still_wanted(self.tower, job) for job in jobs), "it would be ordered again for ever"
            self.tower = replace(self.tower, pending=self.tower.pending.union(jobs))

    def _summarize(self, job):
        self.tower = tower = replace(self.tower, pending=self.tower.pending - {job})
        twins = [b for b in self.ledger.values() if b.digest and Job(b.tier, b.first, b.last) == job]
        summary = "Work went on. " * (summary_size(job, self.lines) * 10 // 42)
        if twins:
            self.ledger[twins[0].id] = redone = replace(twins[0], summary=summary, digest=False)
            self.tower = tower.adding(redone) if redone.id in tower.blocks else tower
        elif still_wanted(tower, job):
            self._keep([make_block(tower.next_block, job, self._material(tower, job), self.lines, summary)])

    def _keep(self, blocks):
        for block in blocks:
            self.tower, self.ledger[block.id] = self.tower.adding(block), block

    def _material(self, tower, job):
        if job.children:
            return Material(children=[tower.blocks[child] for child in job.children])
        return Material(self.entries[job.first - 1 : job.last])

    def _digest(self, tower, job):
        return make_digest(tower.next_block, job, self._material(tower, job), self.lines)
