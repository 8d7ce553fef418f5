"""The scripted model server that all tests share. It is as strict as a provider, and listens on 127.0.0.1.

    def script(call):
        if call.summary:
            return Reply("The notes were read.", delay=2)
        return Reply(tools=[Tool("read", {"file_path": "a.txt"})]) if not call.results else Reply("Done.")

    with Model(script, window=64_000) as model:
        ...  # point the client at model.url
    assert not model.refused

A wire format is a class with `read`, `answer` and `error`, listed in `PROTOCOLS` under its path.
"""

import contextlib
import json
import math
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

IMAGE_TOKENS = 1000


def count_tokens(text):
    """The server's own tokenizer, which differs on purpose from the estimate under test."""
    narrow = len(text.encode("ascii", "ignore"))
    return math.ceil(narrow * 0.28 + (len(text) - narrow) * 0.7)


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:16]}")


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tools: Sequence[Tool] = ()
    reasoning: str = ""
    stop: str | None = None
    """Another stop reason than the natural one, such as "max_tokens"."""
    status: int = 200
    """Any other status makes this an HTTP error, with `text` as its message."""
    headers: dict = field(default_factory=dict)
    delay: float = 0
    hang: bool = False
    """Say nothing until `Model.release()`, or until the server closes."""


@dataclass(eq=False, repr=False)
class Call:
    path: str
    headers: dict
    """Names are in lower case."""
    body: dict
    start: float
    """On the clock of `time.time()`, like `end`."""
    end: float | None = None
    status: int | None = None
    reply: Reply | None = None
    text: str = ""
    """All that the model would read, except the definitions of tools."""
    results: list[str] = field(default_factory=list)
    """The text of each tool result in the request, oldest first."""
    tokens: int = 0
    reserve: int = 0
    """The limit on output that the request asks for."""
    refusal: str | None = None
    """Why the server refused the request without asking the script."""

    @property
    def model(self):
        return self.body.get("model")

    @property
    def summary(self):
        return self.headers.get("x-deepseek-harness-compact") == "1"

    @property
    def session(self):
        return self.headers.get("x-deepseek-harness-session-id")

    def __repr__(self):
        kind = "summary" if self.summary else "main"
        return f"<{kind} call, {self.tokens} tokens, {self.refusal or self.status}>"


class Messages:
    """Anthropic-style Messages, streamed."""

    def read(self, call):
        """Fill in what the request holds, and a refusal if a provider would not take it."""
        body, texts, images, asked = call.body, [], 0, []
        for index, message in enumerate([{"content": body.get("system") or ""}, *body["messages"]], -1):
            blocks = self._blocks(message["content"])
            answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            if sorted(answered) != sorted(asked):
                call.refusal = f"messages.{index}: tool_use ids {asked} but tool_result ids {answered}"
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
            for block in blocks:
                parts = self._blocks(block.get("content", "")) if block["type"] == "tool_result" else [block]
                images += sum(part["type"] == "image" for part in parts)
                texts.append("\n".join(map(self._text, parts)))
                if block["type"] == "tool_result":
                    call.results.append(texts[-1])
        if asked:
            call.refusal = f"tool_use ids {asked} have no tool_result"
        call.text, call.reserve = "\n".join(texts), body.get("max_tokens", 0)
        tools = json.dumps(body.get("tools", []), ensure_ascii=False, separators=(",", ":"))
        call.tokens = count_tokens(call.text + tools) + 4 * len(body["messages"]) + images * IMAGE_TOKENS

    def answer(self, call, reply):
        """The content type and the body of a good response."""
        blocks = []
        if reply.reasoning:
            thought = {"type": "thinking_delta", "thinking": reply.reasoning}
            signature = {"type": "signature_delta", "signature": "signed"}
            blocks.append(({"type": "thinking", "thinking": ""}, thought, signature))
        if reply.text:
            blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
        arguments = [json.dumps(tool.arguments, ensure_ascii=False) for tool in reply.tools]
        for tool, text in zip(reply.tools, arguments, strict=True):
            opening = {"type": "tool_use", "id": tool.id, "name": tool.name, "input": {}}
            blocks.append((opening, {"type": "input_json_delta", "partial_json": text}))

        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
        usage = {"input_tokens": call.tokens, "output_tokens": 0}
        events = [{"type": "message_start", "message": {**message, "model": call.model, "usage": usage}}]
        for index, (opening, *deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": opening})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = reply.stop or ("tool_use" if reply.tools else "end_turn")
        usage = {"output_tokens": count_tokens("".join([reply.reasoning, reply.text, *arguments]))}
        events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
        events.append({"type": "message_stop"})
        return "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)

    def error(self, status, message):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}

    @staticmethod
    def _blocks(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @staticmethod
    def _text(block):
        if block["type"] == "tool_use":
            return f"{block['name']} {json.dumps(block['input'], ensure_ascii=False)}"
        return block.get("text") or block.get("thinking") or ""


PROTOCOLS = {"/messages": Messages()}


class Model:
    """Answers each request with `script(call)`, on a thread of its own. `script` may be replaced any time.

    `window` is a number of tokens, or a mapping from model ids to one. A request that does not fit, or whose
    tool calls and results do not pair up, is refused without asking the script. DSH's request for a title is
    answered, and not recorded. What a script raises is raised again when the server closes.
    """

    def __init__(self, script=lambda call: Reply("Done."), *, window=None):
        self.script = script
        self.window = window
        self.calls = []
        self._faults = []
        self._released = threading.Event()
        self._closed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    @property
    def main(self):
        return [call for call in self.calls if not call.summary]

    @property
    def summaries(self):
        return [call for call in self.calls if call.summary]

    @property
    def refused(self):
        return [call for call in self.calls if call.refusal]

    def release(self):
        """Let the replies that hang now go out. Later ones hang again."""
        waiting, self._released = self._released, threading.Event()
        waiting.set()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._released.set()
        self._server.shutdown()
        self._server.server_close()
        if self._faults:
            raise self._faults[0]

    def _reply(self, call):
        if not call.summary and not call.body.get("tools") and "concise title" in call.text[:200]:
            return Reply("A test")
        released = self._released
        window = self.window.get(call.model) if isinstance(self.window, dict) else self.window
        if window and call.tokens + call.reserve > window:
            call.refusal = (
                f"This model's maximum context length is {window} tokens. However, you requested "
                f"{call.tokens + call.reserve} tokens ({call.tokens} in the messages, "
                f"{call.reserve} in the completion)."
            )
        self.calls.append(call)
        if call.refusal:
            return Reply(call.refusal, status=400)
        try:
            reply = self.script(call)
        except Exception as fault:
            self._faults.append(fault)
            return Reply(f"The script raised {fault!r}", status=400)
        if reply.hang:
            released.wait()
        self._closed.wait(reply.delay)
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        start, path = time.time(), urlsplit(self.path).path
        protocol = next((found for end, found in PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None:
            self.send_error(404)
            return
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        if len(raw) < size:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(self.path, headers, json.loads(raw), start)
        protocol.read(call)
        reply = self.server.model._reply(call)
        if reply.status == 200:
            kind, text = protocol.answer(call, reply)
        else:
            kind, text = "application/json", json.dumps(protocol.error(reply.status, reply.text))
        call.reply, call.status, call.end = reply, reply.status, time.time()
        payload = text.encode()
        with contextlib.suppress(ConnectionError):  # A client is free to give up.
            self.send_response(reply.status)
            for name, value in {
                "content-type": kind,
                "content-length": len(payload),
                **reply.headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, *_):
        pass
