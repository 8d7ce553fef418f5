"""One short conversation, as each kind of log records it."""

import json

ASK, OUTPUT, ANSWER = "列出文件\u2028please", "a.py", "One file."
ARGUMENTS = {"path": "."}


def text(value, kind="text"):
    return [{"type": kind, "text": value}]


def event(name, message, op="append"):
    return {
        "type": name,
        "data": message if name == "user/message" else {"message": message},
        "surfaceOp": op,
    }


def turn(uuid, parent, role, content, response=None, **more):
    message = {"role": role, "content": content, "id": response}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "message": message, **more}


def entry(own, parent, role, content, **more):
    return {
        "type": "message",
        "id": own,
        "parentId": parent,
        "message": {"role": role, "content": content, **more},
    }


def item(payload, envelope="response_item"):
    return {"type": envelope, "payload": payload}


def use(call_id):
    return [{"type": "tool_use", "id": call_id, "name": "ls", "input": ARGUMENTS}]


def result(call_id):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": OUTPUT}]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


_CALL = {"name": "ls", "arguments": json.dumps(ARGUMENTS)}
_CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": ASK},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": _CALL}]},
    {"role": "tool", "tool_call_id": "c", "content": OUTPUT},
    {"role": "assistant", "content": ANSWER},
]
_ITEMS = [
    {"role": "developer", "content": "Be brief."},
    {"type": "message", "role": "user", "content": text(ASK, "input_text")},
    {"type": "function_call", "call_id": "c", **_CALL},
    {"type": "function_call_output", "call_id": "c", "output": OUTPUT},
    {"type": "message", "role": "assistant", "content": text(ANSWER, "output_text")},
]
_TURNS = [
    turn("1", None, "user", ASK),
    turn("2", "1", "assistant", use("c"), "r1"),
    turn("3", "2", "user", result("c")),
    turn("4", "3", "assistant", text(ANSWER), "r2"),
]
_STEPS = [
    {"source": "system", "message": "Be brief."},
    {"source": "user", "message": ASK},
    {
        "source": "agent",
        "message": "",
        "tool_calls": [{"tool_call_id": "c", "function_name": "ls", "arguments": ARGUMENTS}],
        "observation": {"results": [{"source_call_id": "c", "content": OUTPUT}]},
    },
    {"source": "agent", "message": ANSWER},
]

SAMPLES = {
    "dsh": [
        {"type": "session", "version": 4, "createdAt": 1},
        event("system/message", {"role": "system", "content": text("Be brief.")}),
        event("user/message", {"role": "user", "content": text(ASK), "source": {"kind": "user"}}),
        event(
            "assistant/message", {"role": "assistant", "content": [{"type": "tool-call", "id": "c", **_CALL}]}
        ),
        event("tool/result", {"role": "tool", "toolCallId": "c", "content": text(OUTPUT)}),
        event("assistant/message", {"role": "assistant", "content": text(ANSWER)}),
    ],
    "claude-code": _TURNS,
    "codex": [item({"id": "s"}, "session_meta"), *map(item, _ITEMS)],
    "pi": [
        {"type": "session", "version": 3, "id": "s"},
        entry("1", None, "user", text(ASK)),
        entry("2", "1", "assistant", [{"type": "toolCall", "id": "c", "name": "ls", "arguments": ARGUMENTS}]),
        entry("3", "2", "toolResult", text(OUTPUT), toolCallId="c"),
        entry("4", "3", "assistant", text(ANSWER)),
    ],
    "atif": [{"schema_version": "ATIF-v1.7", "steps": _STEPS}],
    "swe-agent": [{"trajectory": [], "history": _CHAT}],
    "openai-chat": _CHAT,
    "openai-responses": [{"model": "m", "input": _ITEMS}],
    "anthropic-messages": [
        {"system": text("Be brief."), "messages": [record["message"] for record in _TURNS]}
    ],
}
