import itertools

import pytest

from support.cli import chat, saved, stepwell
from support.model import Model, Reply, Tool

KEY = "sk-not-a-key"
SUMMARY = "The files were read and found in order."


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    log = saved(tmp_path / "log.json", chat("端口用 8150。", "Go on.", "And on."))

    def run(model, *words):
        server = ["--model", "small", "--base-url", f"{model.url}/v1/"]
        return stepwell(tmp_path / "home", "replay", log, "--window", "8k", "--json", *server, *words)

    return run


def test_a_models_summaries_reach_the_tower_and_its_key_is_not_stored(replay, tmp_path):
    with Model(lambda call: Reply(SUMMARY)) as model:
        found = replay(model, "--keep", "--report", tmp_path / "out.html").json
    assert found["tower"]
    assert all(SUMMARY in block["checkpoint"] and not block["digest"] for block in found["tower"])
    assert found["summarizer"]["calls"] == len(model.calls)
    assert found["cost"]["ways"]["model"]["summarizer"]["miss"] == sum(call.tokens for call in model.calls)
    assert {(call.path, call.model, call.headers["authorization"]) for call in model.calls} == {
        ("/v1/chat/completions", "small", f"Bearer {KEY}")
    }
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_rate_limit_is_waited_out(replay):
    limit = Reply("Slow down.", status=429, headers={"retry-after": "0"})
    replies = itertools.chain([limit, limit], itertools.repeat(Reply(SUMMARY)))
    with Model(lambda call: next(replies)) as model:
        found = replay(model).json
    assert found["summarizer"]["accepted"] == len(model.calls) - 2 > 0


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(f"Wrong key {KEY}", status=401), "OPENAI_API_KEY): Wrong key [hidden]"),
        (Reply("Down.", status=503, headers={"retry-after": "0"}), "HTTP 503"),
        (Reply("Later.", status=429, headers={"retry-after": "3600"}), "retry after 3600 s"),
        (Reply(status=307, headers={"location": "/v2/chat/completions"}), "not followed"),
        (Reply(""), "no usable summary"),
        (Reply(SUMMARY, tools=[Tool("read")]), "no usable summary"),
    ],
)
def test_a_useless_server_ends_the_replay_with_its_cause(replay, tmp_path, reply, cause):
    with Model(lambda call: reply) as model:
        assert cause in replay(model, "--keep").error
    assert len(model.calls) < 20
    assert stepwell(tmp_path / "home", "list", "--json").json == []
