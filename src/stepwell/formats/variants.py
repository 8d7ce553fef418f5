"""Whether a message that a client sends again, in other bytes, is still the same message.

Clients stamp fields on messages, write arguments anew, drop old reasoning and blank old tool results.
"""

import json
import re
from bisect import bisect_left
from enum import IntEnum

from stepwell.formats import content
from stepwell.formats.fields import Raw, as_text, kind, mappings, string


class Likeness(IntEnum):
    SAME = 0
    BLANKED = 1
    """The same but for tool results that a marker has replaced, in whole or part."""
    OTHER = 2


_TEXTS = {"text", "input_text", "output_text"}
_CALLS = {"function", "custom", "tool_use"}
_READ = {"", "message", "tool_result", *_TEXTS, *_CALLS}
_READ |= {f"{name}_call{end}" for name in ("function", "custom_tool") for end in ("", "_output")}
"""Kinds whose meaning we know. Of any other, every field counts but the few that are known to vary."""
_MEANING = {
    *("type", "role", "name", "namespace", "content", "text", "refusal", "audio", "images"),
    *("tools", "output_config"),
    *("tool_calls", "function", "custom", "function_call", "arguments", "input"),
    *("output", "call_id", "tool_call_id", "tool_use_id", "is_error"),
}
_VARYING = {"id", "index", "status", "internal_chat_message_metadata_passthrough"}
_THOUGHT_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_THOUGHT_PARTS = ("thinking", "redacted_thinking")
_MOST_STAMP = 300
"""A field that we do not know counts too if it is longer than this."""

_MOST_MARKER = 300
# Claude Code, OpenCode and LangChain say "cleared", SWE-agent "omitted" and OpenHands "masked".
_MARKER = re.compile(
    r"\b(?:cleared|omitted|masked|pruned|truncated|trimmed|elided|removed|compacted)\b"
    r"|[\[<(](?:…|\.\.\.)[\]>)]|清除|省略|截断",
    re.IGNORECASE,
)


def likeness(stored: Raw, given: Raw) -> Likeness:
    thought, thinks = _thoughts(stored), _thoughts(given)
    if thought and thinks and thought != thinks:
        return Likeness.OTHER
    return _compare(essence(stored), essence(given))


def essence(raw: Raw) -> Raw:
    """The message without its reasoning, and without what means nothing to the model."""
    return _essence(content.identity(raw), depth=3)


def _essence(raw: Raw, depth: int) -> Raw:
    if kind(raw) not in _READ:
        return {key: value for key, value in raw.items() if key not in _VARYING}
    found: Raw = {}
    for key, value in raw.items():
        means = key in _MEANING or (key == "id" and (kind(raw) in _CALLS or "function" in raw))
        unknown = key not in (*_THOUGHT_FIELDS, *_VARYING) and not means
        if not value or not (means or (unknown and len(as_text(value)) > _MOST_STAMP)):
            continue
        if key == "arguments":
            value = _parsed(value)
        elif key in ("function", "function_call") and isinstance(value, dict) and depth:
            value = _essence(value, depth - 1)
        elif key in ("content", "output", "tool_calls") and isinstance(value, list) and depth:
            value = _parts(value, depth - 1)
        if (key, value) != ("type", "message"):
            found[key] = value
    return found


def _parts(parts: list[object], depth: int) -> object:
    # An object with no type is a tool's own JSON, in which every key counts.
    kept = [
        _essence(part, depth) if isinstance(part, dict) and (kind(part) or "function" in part) else part
        for part in parts
        if kind(part) not in _THOUGHT_PARTS
    ]
    only = mappings(kept)[0] if len(kept) == 1 and kind(kept[0]) in _TEXTS else {}
    return only["text"] if only.keys() == {"type", "text"} else kept


def _parsed(arguments: object) -> object:
    try:
        return json.loads(string(arguments))
    except (ValueError, RecursionError):
        return arguments


def _thoughts(raw: Raw) -> list[object]:
    parts = [part.get("thinking", part.get("data")) for part in mappings(raw.get("content"))]
    return [thought for thought in (*parts, *map(raw.get, _THOUGHT_FIELDS[:2])) if thought]


def _compare(stored: Raw, given: Raw) -> Likeness:
    holds_result = stored.get("role") in ("tool", "function") or kind(stored).endswith(("_output", "_result"))
    found = Likeness.SAME
    for key in stored.keys() | given.keys():
        old, new = stored.get(key), given.get(key)
        if old == new:
            continue
        if key in ("content", "output") and holds_result and _blanks(new, old):
            found = max(found, Likeness.BLANKED)
        elif key == "content" and not holds_result and _are_as_many_parts(old, new):
            found = max(found, *map(_compare, mappings(old), mappings(new)))
        else:
            return Likeness.OTHER
    return found


def _are_as_many_parts(old: object, new: object) -> bool:
    both = isinstance(old, list) and isinstance(new, list) and [old, new] == [mappings(old), mappings(new)]
    return both and len(mappings(old)) == len(mappings(new))


def _blanks(new: object, old: object) -> bool:
    if not new:
        return True
    if not (isinstance(new, str) or all(kind(part) in _TEXTS for part in mappings(new) or [{}])):
        return False
    text, original = _text(new), _text(old)
    start = _shared(text, original)
    end = len(text) - _shared(text[start:][::-1], original[start:][::-1])
    if end - start > _MOST_MARKER:
        return False
    # The marker must be what is new: "3 files removed" is no blanked form of "14 files removed".
    markers = _MARKER.finditer(text, max(0, start - 20), end + 20)
    return any(marker.start() < end and start < marker.end() for marker in markers)


def _shared(one: str, other: str) -> int:
    """How many characters they begin with alike."""
    return bisect_left(range(len(one)), True, key=lambda at: not other.startswith(one[: at + 1]))


def _text(output: object) -> str:
    return string(output) or "\n".join(string(part.get("text")) for part in mappings(output))
