"""The examples of the Python and search pages, run as they are written."""

import asyncio
import re
from pathlib import Path

import pytest

from stepwell import AsyncStepwell, Stepwell
from support.history import SUMMARY, user
from support.langchain import Scripted, calling
from support.model import Model, Reply, Tool
from support.work import prose

DOCS = Path(__file__).parents[3] / "docs"
LOOP, SERVICE, AGENTS, PYDANTIC, LANGCHAIN = re.findall(
    r"```python\n(.*?)```", (DOCS / "python.md").read_text(encoding="utf-8"), re.DOTALL
)
QUERIES = (DOCS / "search.md").read_text(encoding="utf-8").partition("## Queries")[2].partition("\n## ")[0]
FIRST, LOOK_UP = "The avocet is on port 8150.", "Look it up."
QUESTIONS = [FIRST, *(f"Write chapter {number}." for number in range(10)), LOOK_UP]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    def script(call):
        if call.text.endswith(LOOK_UP):
            return Reply(tools=[Tool("search_context", {"query": "avocet"})])
        if call.results:
            return Reply(
                tools=[Tool("decompress", {"blockId": "m00001"})] * (len(call.results) == 1), text="So."
            )
        return Reply(prose(len(call.text), 6000) if call.body.get("tools") else SUMMARY)

    with Model(script, window=16_000) as model:
        monkeypatch.setenv("STEPWELL_HOME", str(tmp_path))
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
        monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
        for prefix in ("LANGSMITH", "LANGCHAIN"):
            monkeypatch.delenv(f"{prefix}_TRACING", raising=False)
            monkeypatch.delenv(f"{prefix}_TRACING_V2", raising=False)
        yield model
    assert all("too long" in call.refusal for call in model.refused)


def run(example, **names):
    exec(example, names)
    return names


def test_the_loop(model, capsys):
    names = run(LOOP)
    assert capsys.readouterr().out == "[m00001 · user]\nThe gateway logs ECONNRESET. Why?\n"
    assert ["Deploy only from main." in call.text for call in model.calls] == [True, True]
    assert names["summarize"]("Sum up.") == SUMMARY


def assert_compacted_and_recalled(model):
    last = model.calls[-1]
    hits, page = last.results
    assert "[b0" in last.text and len(last.body["tools"]) == 2
    assert f"m00001 [user] {FIRST} (in b" in hits and page == f"[m00001 · user]\n{FIRST}"


def test_the_service(model):
    """The model's window is a quarter of what the example says."""
    names, messages = run(SERVICE), []

    async def main():
        async with names["well"] as well, names["client"]:
            for question in QUESTIONS:
                messages.append(user(question))
                await names["answer"]("alice", messages)
            await well.wait()
            assert await names["summarize"]("Sum up.") == SUMMARY
            return await well.conversation("alice").status()

    status = asyncio.run(main())
    model.calls[:] = [call for call in model.calls if call.body.get("tools")]
    assert_compacted_and_recalled(model)
    assert len(model.refused) == 1 and status["window"] == 16_000
    assert status["spend"]["input"] == sum(call.usage.prompt for call in model.calls if call.usage)


def test_the_openai_agents_sdk(model):
    async def main():
        async with AsyncStepwell(window=16_000) as well:
            answer, items = run(AGENTS, well=well)["answer"], []
            for question in QUESTIONS:
                items = (await answer("alice", [*items, user(question)])).to_input_list()

    asyncio.run(main())
    assert_compacted_and_recalled(model)


def test_pydantic_ai(model):
    async def main():
        async with AsyncStepwell(window=16_000) as well:
            answer, history = run(PYDANTIC, well=well)["answer"], []
            for question in QUESTIONS:
                history = (await answer("alice", question, history)).all_messages()

    asyncio.run(main())
    assert_compacted_and_recalled(model)


def test_langchain(capsys):
    def script(messages):
        last = messages[-1]
        return calling("search_context", query="gateway") if last.text.startswith("Which") else last.text

    run(LANGCHAIN, model=Scripted(script=script))
    assert "m00001 [user] The gateway logs ECONNRESET. Why? (in context)" in capsys.readouterr().out


def test_each_query_of_the_table_finds_its_text():
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \|$", QUERIES, re.MULTILINE)
    assert rows
    with Stepwell(window=16_000) as well:
        for query, text in rows:
            chat = well.conversation(query)
            chat.fit([user("Hello."), user(text), user("Goodbye.")])
            assert chat.search(query)[0].snippet == text
