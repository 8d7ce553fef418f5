"""Reading the upstream's reply as it passes: its usage, an error inside it, and the text of a summary."""

import json
from dataclasses import dataclass
from typing import Literal

from stepwell.distill.acceptance import Answer, SummaryError
from stepwell.errors import InputError
from stepwell.formats.content import Content
from stepwell.formats.fields import Raw, as_text, kind, mapping, mappings, string
from stepwell.hosts.proxy.protocols import CHAT, MESSAGES, Wire

_MOST_HELD = 32 * 2**20
_PRELUDE = ("response.created", "response.queued", "response.in_progress", "ping")
_FINISHED = ("stop", "end_turn", "completed")
_CALLED = ("tool_calls", "function_call", "tool_use")


@dataclass(frozen=True, slots=True)
class Usage:
    prompt: int
    """With the cached part."""
    cached: int
    output: int


class Watch:
    """Takes a reply in any pieces, whether it is one JSON object or a stream of events. It never raises."""

    def __init__(self, wire: Wire, keep: bool = False) -> None:
        self._wire, self._keep = wire, keep
        self._held = bytearray()
        self._streamed: bool | None = None
        self._usage: Raw = {}
        self.events: list[Raw] = []
        """Only with `keep`."""
        self.begun = False
        """Something has come that is more than a greeting."""
        self.error = ""
        """Providers also refuse a request inside a reply whose status is 200."""

    def feed(self, chunk: bytes) -> None:
        if len(self._held) > _MOST_HELD:
            return
        self._held += chunk
        if self._streamed is None and (first := self._held.lstrip()[:1]):
            # Not by the content type, which some servers leave out.
            self._streamed = first != b"{"
        if self._streamed and b"\n" in chunk:
            *lines, self._held = self._held.split(b"\n")
            for line in lines:
                self._line(line)

    def end(self) -> None:
        if self._streamed:
            self._line(self._held)
        else:
            self._take(self._held)
        self._held = bytearray()

    def usage(self) -> Usage | None:
        def count(name: str, within: str = "") -> int:
            value = (mapping(self._usage.get(within)) if within else self._usage).get(name)
            return value if isinstance(value, int) and 0 < value < 2**40 else 0

        if self._wire is CHAT:
            cached = count("cached_tokens", "prompt_tokens_details") or count("prompt_cache_hit_tokens")
            usage = Usage(count("prompt_tokens"), cached, count("completion_tokens"))
        elif self._wire is MESSAGES:
            cached = count("cache_read_input_tokens")
            prompt = count("input_tokens") + cached + count("cache_creation_input_tokens")
            usage = Usage(prompt, cached, count("output_tokens"))
        else:
            cached = count("cached_tokens", "input_tokens_details")
            usage = Usage(count("input_tokens"), cached, count("output_tokens"))
        return usage if usage.prompt else None

    def _line(self, line: bytearray) -> None:
        if line.startswith(b"data:") and (
            self._keep or not self.begun or b'"usage"' in line or b'"error"' in line
        ):
            self._take(line[5:])

    def _take(self, data: bytearray) -> None:
        try:
            event = mapping(json.loads(data))
            inner = mapping(event.get("response") or event.get("message")) or event
            if inner.get("error") or kind(event) == "error":
                self.error = as_text(inner.get("error") or event)
        except (ValueError, RecursionError, InputError):
            return
        self.begun = self.begun or kind(event) not in _PRELUDE
        # Later figures are totals, and leave out what has not changed.
        self._usage |= {name: value for name, value in mapping(inner.get("usage")).items() if value}
        if self._keep:
            self.events.append(event)


def answer_in(wire: Wire, watch: Watch, limit: int | None) -> Answer:
    """From a watch that kept a whole reply."""
    if watch.error:
        raise SummaryError(watch.error)
    read = _chat if wire is CHAT else _messages if wire is MESSAGES else _responses
    try:
        text, reason = read(watch.events)
    except InputError as error:
        raise SummaryError(f"the answer cannot be read: {error}") from None
    usage = watch.usage() or Usage(0, 0, 0)
    ended: Literal["stop", "cut-off", "tool-call"] = "stop"
    if reason in _CALLED:
        ended = "tool-call"
    # llama.cpp calls a response completed that its limit has cut off.
    elif reason in ("length", "max_tokens", "incomplete") or (limit and usage.output >= limit):
        ended = "cut-off"
    elif reason not in _FINISHED:
        raise SummaryError(f"the answer ended with {reason or 'no stop reason'}")
    return Answer(text, ended, usage.prompt, usage.output)


def _chat(events: list[Raw]) -> tuple[str, str]:
    choices = [choice for event in events for choice in mappings(event.get("choices"))[:1]]
    parts = [mapping(choice.get("message") or choice.get("delta")) for choice in choices]
    text = "".join(Content.of(part.get("content")).text for part in parts)
    if any(part.get("tool_calls") for part in parts):  # Some servers finish a call with "stop".
        return text, "tool_calls"
    return text, _last([choice.get("finish_reason") for choice in choices])


def _messages(events: list[Raw]) -> tuple[str, str]:
    deltas = [mapping(event.get("delta")) for event in events]
    blocks = [block for event in events for block in mappings(event.get("content"))]
    text = "".join(string(part.get("text")) for part in (*blocks, *deltas))
    return text, _last([part.get("stop_reason") for part in (*events, *deltas)])


def _responses(events: list[Raw]) -> tuple[str, str]:
    last = [
        mapping(event.get("response")) or event for event in events if event.keys() & {"response", "output"}
    ]
    response = last[-1] if last else {}
    done = [mapping(event.get("item")) for event in events if kind(event) == "response.output_item.done"]
    items = mappings(response.get("output")) or done
    parts = [part for item in items if kind(item) == "message" for part in mappings(item.get("content"))]
    text = "".join(string(part.get("text")) for part in parts)
    called = any(kind(item).endswith("_call") for item in items)
    return text, "function_call" if called else string(response.get("status"))


def _last(reasons: list[object]) -> str:
    return next((string(reason) for reason in reversed(reasons) if reason), "")
