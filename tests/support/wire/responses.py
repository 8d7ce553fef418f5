"""OpenAI Responses. The stop reason "failed" makes a stream that ends in an error, with the reply's text."""

import base64
import json
import uuid

from support.wire import chat
from support.wire.calls import as_events, as_json, output_tokens, priced

error = chat.error
_reasoned = set()
"""The ids of calls that came right after a reasoning item."""


def read(call):
    body, images, asked = call.body, 0, set()
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    texts, tools = [body.get("instructions") or ""], list(body.get("tools") or [])
    for index, item in enumerate(items):
        kind, following = item.get("type", "message"), items[index + 1] if index + 1 < len(items) else {}
        content = item.get("content") or item.get("output") or item.get("summary") or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        texts.append("\n".join(part.get("text", "") for part in parts))
        images += sum(part.get("type") == "input_image" for part in parts)
        tools += item.get("tools", [])
        if kind.endswith("_call"):
            asked.add(item["call_id"])
            texts.append(f"{item.get('name')} {item.get('arguments') or item.get('input')}")
            if item["call_id"] in _reasoned and items[index - 1].get("type") != "reasoning":
                call.refusal = f"input.{index} was provided without its required 'reasoning' item"
        elif kind.endswith("_call_output"):
            if item["call_id"] not in asked and not body.get("previous_response_id"):
                call.refusal = f"input.{index}: no tool call found for the output of {item['call_id']}"
            asked.discard(item["call_id"])
            call.results.append(texts[-1])
        elif kind == "reasoning":
            if not (following.get("role") == "assistant" or following.get("type", "").endswith("_call")):
                call.refusal = f"input.{index} was provided without its required following item"
        elif kind == "compaction_trigger" and following:
            call.refusal = "compaction_trigger must be the last item"
    if asked:
        call.refusal = f"no tool output found for the calls {sorted(asked)}"
    call.reserve = body.get("max_output_tokens") or 0
    priced(call, texts, len(items), images, tools)


def answer(call, reply):
    items = []
    if reply.reasoning:
        sealed = base64.b64encode(reply.reasoning.encode()).decode()
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": _id("rs"), "summary": summary, "encrypted_content": sealed})
        _reasoned.update(tool.id for tool in reply.tools[: not reply.text])
    if reply.text:
        text = {"type": "output_text", "text": reply.text, "annotations": []}
        items.append(_done("message", "msg", role="assistant", content=[text]))
    for tool in reply.tools:
        # A tool of an MCP server may be named as "namespace/name".
        namespace, _, name = tool.name.rpartition("/")
        made = _done("function_call", "fc", call_id=tool.id, name=name, arguments=json.dumps(tool.arguments))
        items.append({**made, "namespace": namespace} if namespace else made)
    output = output_tokens(reply)
    usage = {"input_tokens": call.tokens, "output_tokens": output, "total_tokens": call.tokens + output}
    usage["input_tokens_details"] = {"cached_tokens": call.tokens // 2}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    opened = {"id": _id("resp"), "object": "response", "created_at": int(call.start), "model": call.model}
    opened |= {"status": "in_progress", "output": [], "error": None}
    response = {**opened, "status": "completed", "output": items, "usage": usage}
    if reply.stop == "failed":
        response = {**opened, "status": "failed", "error": {"code": "failed", "message": reply.text}}
    elif reply.stop:
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    if not call.body.get("stream"):
        return as_json(response)

    events = [{"type": "response.created", "response": opened}]
    for index, item in enumerate(response["output"]):
        events += [{**event, "output_index": index} for event in _streamed(item)]
    events.append({"type": f"response.{response['status']}", "response": response})
    return as_events([{**event, "sequence_number": number} for number, event in enumerate(events)])


def _streamed(item):
    empty = {key: type(item[key])() for key in ("content", "arguments") if key in item}
    yield {"type": "response.output_item.added", "item": {**item, **empty}}
    where = {"item_id": item["id"], "content_index": 0}
    for part in item.get("content", []):
        yield {"type": "response.content_part.added", **where, "part": {**part, "text": ""}}
        yield {"type": "response.output_text.delta", **where, "delta": part["text"], "logprobs": []}
    if "arguments" in item:
        yield {"type": "response.function_call_arguments.delta", **where, "delta": item["arguments"]}
    yield {"type": "response.output_item.done", "item": item}


def _done(kind, prefix, **fields):
    return {"type": kind, "id": _id(prefix), "status": "completed", **fields}


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"
