"""A fault of ours never ends a turn: DSH's own compaction takes over, and the user is told."""

import json
import os
import random
import signal
import threading

import pytest

from support.dsh import wait_for
from support.marks import long
from support.model import Reply
from support.work import assert_reopens, brisk, checkpoints, sidecar_pids, told, workplace

NATIVE = "DSH summarized this by itself."
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def by_author(call):
    return Reply(NATIVE if "compaction engine" in call.text else "Some notes were read.")


def edit_launch(**changes):
    def edit(bundle):
        file = bundle / "launch.json"
        file.write_text(json.dumps(json.loads(file.read_bytes()) | changes), encoding="utf-8")

    return edit


def expect_another_api(bundle):
    file = bundle / "host.js"
    file.write_bytes(file.read_bytes().replace(b"['flush']", b"['flush', 'rewind']"))


@pytest.mark.parametrize(
    ("spoil", "problem", "fix"),
    [
        (edit_launch(python="no-such-python"), "The sidecar cannot start", "stepwell dsh install"),
        long(edit_launch(version="0.0.1"), "The plugin is version 0.0.1", "stepwell dsh install"),
        long(expect_another_api, "This DSH has no sessions.rewind", "Upgrade Stepwell"),
    ],
    ids=["no python", "other version", "other host"],
)
def test_without_a_usable_sidecar_dsh_compacts_by_itself(tmp_path, spoil, problem, fix):
    with workplace(tmp_path, None, reuse=True) as agent:
        box = agent.box
        spoil(box.install())
        agent.summarize = by_author
        with box.start() as dsh:
            session = dsh.session()
            agent.run(session, "Read the notes.", agent.readings(13, 6500))
            assert checkpoints(session.events()) == [NATIVE]
            (text,) = told(session)
            assert problem in text and fix in text and str(box.home / "stepwell.log") in text
            assert problem in dsh.output
            refused = session.command("/pin Ask first.")
            assert refused["kind"] == "error" and problem in refused["text"]
            assert all(fix in session.command(line)["text"] for line in ("/compact-all", "/stepwell doctor"))
        assert not any(problem in call.text for call in box.model.calls)
        box.install()
        assert_reopens(box, session.id)


@posix_only
def test_a_sidecar_that_dies_or_hangs_is_replaced(tmp_path):
    with brisk(tmp_path) as agent:
        box = agent.box
        agent.summarize = by_author
        with box.start() as dsh:
            session = dsh.session()
            agent.run(session, "The osprey comes first.", agent.readings(2))
            for started, (how, problem) in enumerate(
                [(signal.SIGKILL, "The sidecar ended (SIGKILL)"), (signal.SIGSTOP, "gave no answer")], 2
            ):

                def strike(call, how=how):
                    os.kill(sidecar_pids(box)[-1], how)
                    return agent.reading("Read while the sidecar was away: puffin.")

                agent.run(session, "Go on.", [strike, *agent.readings(2)])
                assert any(problem in text for text in told(session))
                wait_for(lambda started=started: len(sidecar_pids(box)) == started, "a new sidecar")
                wait_for(lambda: session.command("/stepwell")["kind"] == "success")
            agent.run(session, "Go on.", agent.overfill())
            assert checkpoints(session.events())[-1].startswith("[b0")
            assert agent.use(session, "search_context", query="puffin").count("puffin") == 2
        assert_reopens(box, session.id)


@posix_only
@pytest.mark.parametrize(
    "kills", [long(3), pytest.param(60, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)
def test_nothing_is_lost_when_the_sidecar_is_killed_at_random_moments(tmp_path, kills):
    rng = random.Random(kills)
    with workplace(tmp_path) as agent:
        box, sessions = agent.box, {}
        agent.summarize = by_author
        # The pause before a restart doubles with each early death, so one DSH takes only a few.
        for _ in range(kills // 3):
            with box.start() as dsh:
                session = dsh.session()
                sessions[session.id] = words = []
                agent.run(session, "The quail comes first.")
                for _ in range(3):
                    words.append(f"marker{rng.getrandbits(40):x}")
                    started = sidecar_pids(box)
                    timer = threading.Timer(rng.uniform(0, 1), os.kill, (started[-1], signal.SIGKILL))
                    timer.start()
                    agent.run(session, "Go on.", [agent.reading(words[-1]), *agent.readings(20)])
                    timer.join()
                    wait_for(lambda started=started: sidecar_pids(box) != started, "a new sidecar")
                    wait_for(lambda session=session: session.command("/stepwell")["kind"] == "success")
                for word in (*words, "quail"):
                    assert agent.use(session, "search_context", query=word).startswith("m0")
        assert not box.model.refused
        assert_reopens(box, *sessions)


@pytest.mark.long
def test_a_tool_name_that_another_plugin_took_is_left_to_it(tmp_path):
    plugin = tmp_path / "rival.mjs"
    plugin.write_text(
        """export const inject = ['tools'];
        export function apply(ctx) {
          ctx.tools.register({ name: 'decompress', description: 'Unzip', parameters: { type: 'object' },
            output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
            execute: async () => 'unzipped' });
        }""",
        encoding="utf-8",
    )
    with workplace(tmp_path, patches=[{"insert": [{"id": "rival", "name": plugin.as_uri()}]}]) as agent:
        with agent.box.start() as dsh:
            session = dsh.session()
            assert agent.use(session, "decompress") == "unzipped"
            assert "Look it up." in agent.use(session, "stepwell_decompress", range=["m00001", "m00001"])
            assert "decompress is taken" in dsh.output
        assert_reopens(agent.box, session.id)
