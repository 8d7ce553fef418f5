"""Work for real DSH: a scripted agent that reads files, and checks that hold for any session it has run."""

import contextlib
import itertools
import json
import re
import sqlite3
from collections import defaultdict, deque

from stepwell.archive.store import FILE_NAME
from support.dsh import Sandbox, wait_for
from support.model import Model, Reply, Tool
from support.prose import prose


class Agent:
    """The model's script. It gives each session's queued replies in turn, then "Done."

    Replies queued under `None` go to a session that has no queue of its own yet, such as a subagent.
    If `patient`, it answers only when no summary is under way, so commits fall alike on any machine.
    """

    def __init__(self, summarize=lambda call: Reply("Some notes were read.")):
        self.summarize = summarize
        self.queues = defaultdict(deque)
        self.box, self.patient = None, False
        self._numbers = itertools.count(1)

    def __call__(self, call):
        if call.summary:
            return self.summarize(call)
        if self.patient:
            settle(self.box.home)
        if call.session not in self.queues:
            self.queues[call.session] = self.queues.pop(None, deque())
        reply = self.queues[call.session].popleft() if self.queues[call.session] else Reply("Done.")
        return reply(call) if callable(reply) else reply

    def reading(self, text, **reply):
        """A reply that reads a new file holding this text."""
        name = f"note{next(self._numbers)}.txt"
        (self.box.work / name).write_text(text, encoding="utf-8")
        return Reply(tools=[Tool("read", {"file_path": name})], **reply)

    def readings(self, count, characters=1500, chinese=False, **reply):
        return [self.reading(prose(next(self._numbers), characters, chinese), **reply) for _ in range(count)]

    def overfill(self):
        """Readings that carry a session in a `brisk` place of the usual window to a commit."""
        return self.readings(8, 6000)

    def run(self, session, prompt, replies=()):
        """One turn, which must complete. Returns its main calls."""
        before = len(self.box.model.calls)
        self.queues[session.id].extend(replies)
        turn = session.run(prompt)
        assert turn.reason == "completed", turn.events[-3:]
        return [
            call for call in self.box.model.calls[before:] if call.session == session.id and not call.summary
        ]

    def use(self, session, tool, **arguments):
        """The result that the model gets from one tool call."""
        return self.run(session, "Look it up.", [Reply(tools=[Tool(tool, arguments)])])[-1].results[-1]


@contextlib.contextmanager
def workplace(root, profile="sdk", window=32_000, settings=None, **sandbox):
    """An `Agent`, whose `box` has Stepwell installed in the profile, unless that is `None`."""
    agent = Agent()
    with Model(agent, window=window) as model:
        agent.box = Sandbox(root, model, **sandbox)
        if profile:
            agent.box.install(profile)
        if settings:
            configure(agent.box, **settings)
        yield agent


@contextlib.contextmanager
def brisk(root, profile="sdk", window=32_000, settings=None, **sandbox):
    """A `workplace` in which a commit takes few steps: DSH is reused, and the agent is patient."""
    settings = {"retainRecentGroups": 2, **(settings or {})}
    with workplace(root, profile, window, settings, reuse=True, **sandbox) as agent:
        agent.patient = True
        yield agent


def settle(home):
    """Until no summary is under way."""
    if (home / FILE_NAME).exists():
        with contextlib.closing(sqlite3.connect(home / FILE_NAME)) as archive:
            wait_for(lambda: not archive.execute("SELECT 1 FROM claims").fetchall(), "the summaries")


def configure(box, **settings):
    box.home.mkdir(parents=True, exist_ok=True)
    (box.home / "config.json").write_text(json.dumps(settings), encoding="utf-8")


def checkpoints(events):
    """The text of each commit among a session's events."""
    return [e["data"]["summary"][0]["text"] for e in events if e["type"] == "compaction/summary"]


def told(session):
    return [event["data"].get("text", "") for event in session.events("command/done")]


def rewrites(calls):
    """The indexes of the calls whose messages do not begin with those of the call before."""

    def blocks(call):
        return [(m["role"], block) for m in call.body["messages"] for block in m["content"]]

    lists = [blocks(call) for call in calls]
    return [at for at in range(1, len(lists)) if lists[at][: len(lists[at - 1])] != lists[at - 1]]


def assert_reopens(box, *session_ids):
    """With the plugin, then without it. Returns the first session's request with the plugin."""
    call = box.assert_reopens(*session_ids, with_plugin=True)
    box.assert_reopens(*session_ids, with_plugin=False)
    return call


def sidecar_pids(box):
    """Of every sidecar that has started in this home, oldest first."""
    log = box.home / "stepwell.log"
    text = log.read_text(encoding="utf-8") if log.exists() else ""
    return [int(pid) for pid in re.findall(r"(\d+) INFO sidecar \S+ started", text)]
