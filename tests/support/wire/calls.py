"""What a script is asked, and what it answers."""

import json
import math
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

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
    stall: bool = False
    """The same, after the first event of a stream."""
    cut: bool = False
    """Drop the connection halfway through the body."""


@dataclass(eq=False, repr=False)
class Call:
    path: str
    headers: dict
    """Names are in lower case."""
    body: dict
    start: float
    """On the clock of `time.time()`, like `end`."""
    raw: bytes = b""
    """The body as it came."""
    left: bool = False
    """The client went away while the reply was held back."""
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
        return (
            self.headers.get("x-deepseek-harness-compact") == "1"
            or self.headers.get("x-stepwell-purpose") == "compaction"
        )

    @property
    def session(self):
        return self.headers.get("x-deepseek-harness-session-id")

    def __repr__(self):
        kind = "summary" if self.summary else "main"
        return f"<{kind} call, {self.tokens} tokens, {self.refusal or self.status}>"


def priced(call, texts, messages, images, tools):
    call.text = "\n".join(texts)
    schemas = json.dumps(tools or [], ensure_ascii=False, separators=(",", ":"))
    call.tokens = count_tokens(call.text + schemas) + 4 * messages + images * IMAGE_TOKENS


def output_tokens(reply):
    arguments = [json.dumps(tool.arguments, ensure_ascii=False) for tool in reply.tools]
    return count_tokens("".join([reply.reasoning, reply.text, *arguments]))


def as_json(value):
    return "application/json", json.dumps(value)


def as_events(events):
    return "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
