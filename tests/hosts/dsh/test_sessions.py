"""Forks, subagents, many sessions and a change of model, in real DSH."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.dsh import MODEL, wait_for
from support.marks import reopening
from support.model import Reply, Tool
from support.work import assert_reopens, brisk, checkpoints, rewrites


def shown(call):
    return re.findall(r"\[b\d{5} · T.*", call.text)


@pytest.mark.long
def test_many_sessions_at_once_stay_apart_and_a_subagent_has_its_own_tower(tmp_path):
    with brisk(tmp_path) as agent:
        box = agent.box
        with box.start() as dsh:
            sessions = {word: dsh.session() for word in ("albatross", "bittern", "cormorant", "dunlin")}
            work = {word: agent.overfill() for word in sessions}
            with ThreadPoolExecutor(len(sessions)) as pool:
                runs = pool.map(lambda w: agent.run(sessions[w], f"The password is {w}.", work[w]), sessions)
                last = {word: calls[-1] for word, calls in zip(sessions, runs, strict=True)}
            for word, session in sessions.items():
                assert checkpoints(session.events())
                assert [other for other in sessions if other in last[word].text] == [word]
                found = agent.use(session, "search_context", query="password")
                assert [other for other in sessions if other in found] == [word]

            search = Reply(tools=[Tool("search_context", {"query": "egret albatross"})])
            agent.queues[None].extend([*agent.overfill(), search])
            agent.use(sessions["albatross"], "subagent", description="Read", prompt="Look for the egret.")

            def finished():
                ours = {session.id for session in sessions.values()}
                calls = [call for call in box.model.main if call.session not in ours]
                return len(calls) == 10 and calls

            child = wait_for(finished, "the subagent's last request")
        assert rewrites(child)
        assert "egret" in child[-1].results[-1] and "password" not in child[-1].text
        assert not box.model.refused
        assert_reopens(box, *(session.id for session in sessions.values()))


@reopening
def test_a_fork_inherits_the_blocks_and_a_smaller_model_is_never_overrun(tmp_path, reopens):
    windows = {MODEL: 64_000, "small": 24_000, "tiny": 9_000}
    with brisk(tmp_path, "web", windows) as agent:
        box, model = agent.box, agent.box.model
        with box.start("web") as dsh:
            parent = dsh.session()
            calls = agent.run(parent, "Remember the heron.", agent.readings(17, 6500))
            fork = parent.fork()
            continued = agent.run(parent, "The parent alone knows the ibis.")
            forked = agent.run(fork, "The fork alone knows the jackdaw.")
            assert rewrites(calls) and shown(forked[0]) == shown(continued[0])
            oldest = re.search(r"\[(b\d{5}) · T1 · m00001", checkpoints(parent.events())[0])[1]
            assert "Remember the heron." in agent.use(fork, "decompress", blockId=oldest)
            assert "parent alone" not in agent.use(fork, "search_context", query="ibis alone")
            assert "fork alone" not in agent.use(parent, "search_context", query="jackdaw alone")

            sizes = (agent.run(fork, "Read on.", agent.readings(1, 6500))[-1].tokens for _ in range(30))
            assert any(tokens + box.reserve > windows["small"] for tokens in sizes)
            fork.switch_model("small")
            after = agent.run(fork, "Go on.", agent.readings(3, 6000))
            assert {call.model for call in after} == {"small"} and "Remember the heron." in after[-1].text
            assert not model.refused

            fork.switch_model("tiny")
            asked = len(model.calls)
            assert fork.run("And now?").reason == "error"
            assert len(model.calls) - asked <= 2, "one error, and no loop"
            assert "leave no room for history" in fork.command("/stepwell")["text"]
            fork.switch_model(MODEL)
            agent.run(fork, "Back again.")
            assert fork.command("/stepwell")["kind"] == "success"
        if reopens:
            assert_reopens(box, parent.id, fork.id)
