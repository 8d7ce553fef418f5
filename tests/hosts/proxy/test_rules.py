"""What providers demand of a request whose history has been rewritten."""

import copy
import gzip
import json
import zlib

import pytest
import zstandard

from support.model import Reply, Tool
from support.proxy import WINDOW, Proxy, Recorder, send
from support.wire.agents import AGENTS, Chat, Messages, Responses, checkpoints_in, script
from support.wire.messages import BETA
from support.work import prose


def thinking_in(call):
    blocks = (block for message in call.body["messages"] for block in message["content"])
    return [block["thinking"] for block in blocks if block["type"] == "thinking"]


def one_marker_more(body):
    body["messages"][0]["content"][0]["cache_control"] = {"type": "ephemeral"}


@pytest.mark.parametrize(
    ("kind", "edit", "refusal"),
    [
        (Chat, lambda body: body["messages"].pop(2), "must be a response"),
        (Chat, lambda body: body["messages"].pop(3), "have no tool messages"),
        (Chat, lambda body: body["messages"][2].pop("reasoning_content"), "must be passed back"),
        (Messages, lambda body: body["messages"].pop(1), "tool_result"),
        (Messages, one_marker_more, "maximum of 4"),
        (Messages, lambda body: body["messages"][0]["content"][0].update(text="A summary."), "bound to"),
        (Messages, lambda body: body["messages"][3]["content"].pop(0), "bound to"),
        (Messages, lambda body: body["messages"][5]["content"].pop(0), "must begin with"),
        (Messages, lambda body: body["thinking"].update(block_binding={"a": 1}), "not permitted"),
        (Responses, lambda body: body["input"].pop(2), "required 'reasoning' item"),
        (Responses, lambda body: body["input"].pop(4), "no tool output"),
        (Responses, lambda body: body["input"].insert(3, body["input"][1]), "required"),
    ],
)
def test_the_scripted_model_enforces_the_rule(proxy, model, kind, edit, refusal):
    agent = kind(proxy).work(3)
    body = copy.deepcopy(agent.body())
    assert send(model.url, agent.path, body).status == 200
    edit(body)
    assert refusal in send(model.url, agent.path, body).json["error"]["message"]


@pytest.mark.parametrize("kind", AGENTS)
def test_parallel_calls_and_a_result_larger_than_the_window(proxy, model, kind):
    def three_at_once(call):
        reply = script(call)
        return reply if call.summary else Reply("Look.", [Tool("read") for _ in range(3)], reply.reasoning)

    model.script = three_at_once
    agent = kind(proxy).work(6)
    agent.step(f"HEAD {prose(1, 4 * WINDOW)} TAIL")
    agent.step()
    assert all(text.startswith("HEAD") and text.endswith("TAIL") for text in model.main[-1].results[-3:])
    agent.work(6)
    assert not model.refused


@pytest.mark.parametrize("kind", AGENTS)
def test_all_but_the_covered_messages_goes_out_byte_for_byte(proxy, model, kind):
    agent = kind(proxy, thinking={"type": "disabled"})
    model.script = lambda call: Reply("Read.") if call.summary else Reply(tools=[Tool("read")])
    agent.until_commit(model)
    odd = b'{ "unknown" : [1.50, 1E3, "\\u00e9\xc3\xa9"] ,'
    sent = json.dumps(agent.body(), indent=1).encode().replace(b"{", odd, 1)
    send(proxy.url, agent.path, sent)
    forwarded = model.main[-1].raw
    assert checkpoints_in(model.main[-1]) and forwarded.startswith(odd) and forwarded.endswith(sent[-8000:])
    assert {**model.main[-1].body, agent.field: 0} == {**json.loads(sent), agent.field: 0}


def test_in_a_tool_loop_anthropic_is_asked_to_drop_the_thinking_that_a_commit_spoils(proxy, model):
    agent = Messages(proxy)
    agent.headers["anthropic-beta"] = "another-beta"
    agent.until_commit(model)
    first, last = model.main[0], model.main[-1]
    assert (first.body["thinking"], first.headers["anthropic-beta"]) == ({"type": "adaptive"}, "another-beta")
    assert last.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert last.headers["anthropic-beta"] == f"another-beta,{BETA}" and not model.refused


def test_at_a_users_turn_spoiled_thinking_is_left_out_and_later_thinking_stays(proxy, model):
    agent = Messages(proxy, "Ready?")
    agent.step()
    while not checkpoints_in(model.main[-1]):
        agent.say(f"{prose(len(agent.history), 1500)} Is that so?")
    assert not thinking_in(model.main[-1]) and thinking_in(model.main[-2])
    agent.say("Read on.")
    agent.step()
    assert len(thinking_in(model.main[-1])) == 2 and "anthropic-beta" not in model.main[-1].headers
    agent.work(30)
    assert not model.refused


def test_a_binding_that_the_client_set_is_respected(proxy, model):
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    agent = Messages(proxy, thinking=thinking)
    agent.headers["anthropic-beta"] = BETA
    agent.until_commit(model)
    last = model.main[-1]
    assert checkpoints_in(last) and (last.body["thinking"], last.headers["anthropic-beta"]) == (
        thinking,
        BETA,
    )
    assert len(thinking_in(last)) == len(last.results)


def test_deepseek_gets_all_its_thinking_back(proxy, model):
    Messages(proxy, model="deepseek-mock").until_commit(model)
    last = model.main[-1]
    assert checkpoints_in(last) and last.body["thinking"] == {"type": "adaptive"}
    assert len(thinking_in(last)) == len(last.results)


def test_an_upstream_that_refuses_the_binding_is_not_sent_it_again(proxy, model):
    def older(call):
        bound = "block_binding" in call.body.get("thinking", {})
        return Reply("thinking.block_binding: Extra inputs are not permitted", status=400) if bound else None

    model.script = lambda call: older(call) or script(call)
    agent = Messages(proxy, model="another-mock").until_commit(model)
    proxy.restart()
    agent.work(12)
    assert [call.status for call in model.main].count(400) == 1


def test_items_that_must_never_be_summarized(proxy, model):
    kept = [
        {"type": "compaction", "encrypted_content": "c2VhbGVk"},
        {"role": "developer", "content": "The sandbox is now read-only."},
        {"type": "additional_tools", "tools": [{"type": "function", "name": "write"}]},
        {"type": "configuration_update", "reasoning": {"effort": "high"}},
    ]
    agent = Responses(proxy).work(1)
    agent.history += kept
    agent.work(40)
    agent.history.append({"type": "compaction_trigger"})
    agent.ask()
    items = model.main[-1].body["input"]
    assert [item for item in items if item in kept] == kept and items[-1] == agent.history[-1]
    assert agent.history[2] not in items and not model.refused


def test_anthropics_compaction_block_and_system_messages_outlive_a_swap(proxy, model):
    block, rule = {"type": "compaction", "content": "Earlier."}, {"role": "system", "content": "Be brief."}
    agent = Messages(proxy)
    agent.history = [{"role": "assistant", "content": [block]}, agent.user("Go on."), rule]
    agent.history += [
        {"role": "assistant", "content": [{"type": "text", "text": "Yes."}]},
        agent.user("Read."),
    ]
    agent.work(40)
    messages = model.main[-1].body["messages"]
    assert messages[0]["content"] == [block] and rule in messages and agent.history[1] not in messages
    assert not model.refused


def test_system_messages_that_only_set_something_or_have_expired(home):
    effort = {"role": "system", "output_config": {"effort": "low"}}
    history = [{"role": "user", "content": "Begin."}, effort]
    with Recorder() as upstream, Proxy(home, upstream.url) as proxy:
        for turn in range(100):
            notice = {"role": "system", "content": prose(turn, 1500), "clear_at": "next_user_message"}
            history += [
                {"role": "assistant", "content": "Yes."},
                {"role": "user", "content": "More."},
                notice,
            ]
            send(proxy.url, "/v1/messages", {"model": "claude-mock", "max_tokens": 100, "messages": history})
    sent = json.loads(upstream.bodies[-1])["messages"]
    assert effort in sent and sent[-1] == notice and max(map(len, upstream.bodies)) < WINDOW * 4


def test_a_thread_that_anthropic_holds_is_passed_through(proxy, model):
    agent = Messages(proxy).until_commit(model)
    agent.fields["thread"] = {"type": "create"}
    agent.post()
    assert model.main[-1].raw == json.dumps(agent.body()).encode()


@pytest.mark.parametrize(("kind", "suffix"), [(Messages, "/count_tokens"), (Responses, "/input_tokens")])
def test_counting_tokens_gets_the_stored_swaps_and_changes_nothing(proxy, model, kind, suffix):
    agent = kind(proxy).until_commit(model)
    before = proxy.engine.archive.listing(), proxy.record.notes()
    counted = agent.post(suffix).json["input_tokens"]
    kind(proxy, "Something else.").post(suffix)
    assert checkpoints_in(model.counts[0]) and model.counts[0].text.startswith(model.main[-1].text)
    assert counted == model.counts[0].tokens
    assert (proxy.engine.archive.listing(), proxy.record.notes()) == before


@pytest.mark.parametrize("field", ["previous_response_id", "conversation", "item_reference"])
def test_history_that_the_server_holds_is_passed_through(proxy, model, field):
    agent = Responses(proxy).until_commit(model)
    if field == "item_reference":
        agent.history.append({"type": field, "id": "msg_1"})
    else:
        agent.fields[field] = "id_1"
    agent.ask()
    assert model.main[-1].raw == json.dumps(agent.body()).encode()


@pytest.mark.parametrize(
    ("encoding", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress), ("deflate", zlib.compress)]
)
def test_compressed_bodies(proxy, model, encoding, pack):
    agent = Responses(proxy).until_commit(model)
    agent.ask()
    packed = pack(json.dumps(agent.body()).encode())
    assert send(proxy.url, agent.path, packed, {"Content-Encoding": encoding}).status == 200
    assert model.main[-1].raw == model.main[-2].raw and "content-encoding" not in model.main[-1].headers


def test_a_compressed_body_with_nothing_to_swap_stays_as_it_came(proxy, model):
    packed = zstandard.compress(json.dumps(Chat(proxy).body()).encode())
    assert send(proxy.url, Chat.path, packed, {"Content-Encoding": "zstd"}).status == 200
    assert model.main[-1].raw == packed and len(proxy.names) == 1


def test_codex_is_told_not_to_count_reasoning_that_was_swapped_out(proxy, model):
    agent = Responses(proxy)
    assert "x-reasoning-included" not in agent.post().headers
    assert agent.until_commit(model).post().headers["x-reasoning-included"] == "true"


@pytest.mark.parametrize("kind", AGENTS)
def test_a_lone_surrogate_does_not_stop_compaction(proxy, model, kind):
    agent = kind(proxy)
    agent.filler = "cut \ud83d off, 中文"
    agent.until_commit(model)
    assert checkpoints_in(model.main[-1]) and agent.filler in model.main[-1].results[-1]
    assert any(
        agent.filler in part for one in proxy.record.originals.read(1, 5) for part in one.message.parts()
    )
