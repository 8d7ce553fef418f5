"""Pins, the agenda and the summary prompts, in real DSH."""

import pytest

from support.dsh import MODEL, wait_for
from support.model import Reply, Tool
from support.work import assert_reopens, checkpoints, configure, prose, rewrites, workplace

PIN = "只从 main 分支部署 {{user}} <b>"


@pytest.mark.long
def test_pins_todos_and_changed_files_stay_in_view(tmp_path):
    todos = [{"content": "Port the parser", "status": "in_progress"}]
    work = [
        Tool("todo_write", {"todos": todos}),
        Tool("write", {"file_path": "draft.py", "content": "x = 1\n"}),
    ]
    with workplace(tmp_path) as agent:
        box = agent.box
        with box.start() as dsh:
            session = dsh.session()
            calls = agent.run(session, "Start.", [Reply(tools=[tool]) for tool in work])
            assert session.command("/pin")["kind"] == "error"
            assert session.command(f"/pin {PIN}")["kind"] == "success"
            assert session.command("/pin Speak softly.")["kind"] == "success"
            assert session.command("/pins")["text"] == f"1. {PIN}\n2. Speak softly."
            pinned = agent.run(session, "Go on.", agent.readings(45))
            assert not rewrites([calls[-1], pinned[0]]) and len(rewrites(pinned)) >= 2
            assert all(PIN in call.text for call in pinned)
            assert "[>] Port the parser" in pinned[-1].text and "Changed: draft.py" in pinned[-1].text
            assert not any("runtime context" in text for text in checkpoints(session.events()))

            assert session.command("/unpin 3")["kind"] == "error"
            assert session.command("/unpin 2")["kind"] == "success"
        with box.start() as dsh:
            session = dsh.resume(session.id)
            later = agent.run(session, "Go on.", agent.readings(30))
            assert all(PIN in call.text for call in later) and "Speak softly." not in later[-1].text
        assert_reopens(box, session.id)


@pytest.mark.long
def test_each_prompt_mode_and_an_observer_model(tmp_path):
    windows = {"deepseek-flash": 32_000, "cheap": 32_000}
    with workplace(tmp_path, window=windows) as agent:
        box, sessions = agent.box, []

        def first_summary(**settings):
            configure(box, distillEarly=True, **settings)
            sessions.append(session := dsh.session())
            agent.run(session, "Read the notes.", agent.readings(12))
            wait_for(lambda: session.events("plugin:stepwell/block"), "a block")
            return next(call for call in box.model.summaries if call.session == session.id)

        with box.start() as dsh:
            assert "in the language that the user writes in" in first_summary().text
            assert "请用中文写出这份记录" in first_summary(summaryPromptMode="zh").text
            custom = first_summary(
                summaryPromptMode="custom", summaryPrompt="Be {brief}.", observerModel="cheap"
            )
            assert custom.text.endswith("Be {brief}.") and custom.model == "cheap"
            host = first_summary(summaryPromptMode="host")
            assert sessions[0].command("/compact")["kind"] == "success"
            instruction = box.model.summaries[-1].body["messages"][-1]["content"][-1]["text"]
            assert "<history>" in host.text and host.text.endswith(instruction)
        assert_reopens(box, *(session.id for session in sessions))


def test_pins_are_limited_by_the_window_that_the_user_set(tmp_path):
    policies = [{"model": MODEL, "contextWindow": 16_000}]
    with workplace(tmp_path, window=1_000_000, settings={"modelPolicies": policies}) as agent:
        box = agent.box
        with box.start() as dsh:
            session = dsh.session()
            agent.run(session, "Start.")
            answers = [session.command(f"/pin {prose(seed, 1700)}") for seed in range(6)]
    assert answers[0]["kind"] == "success" and "1,600 tokens" in answers[-1]["text"]
