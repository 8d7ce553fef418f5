"""Anthropic Messages turns."""

from stepwell.errors import InputError
from stepwell.formats import content
from stepwell.formats.content import Content
from stepwell.formats.fields import Raw, kind, mapping, mappings, require_role
from stepwell.tower.message import Message

_ROLES = ("user", "assistant", "system")


def read(raw: Raw) -> Message:
    role = require_role(raw, _ROLES)
    if raw.get("content") is None:
        raise InputError(f"a message in the {role} role has no content")
    return Content.of(raw["content"]).message_in_role(role)


def is_preamble(raw: Raw) -> bool:
    return mapping(raw).get("role") == "system"


def is_carried(raw: Raw) -> bool:
    """A system message may add or remove tools, and later thinking is signed against a compaction block."""
    return is_preamble(raw) or compaction(raw) is not None


def compaction(raw: Raw) -> Raw | None:
    """The message with only its compaction blocks: a call beside them would be left without its result."""
    blocks = [block for block in mappings(mapping(raw).get("content")) if kind(block) == "compaction"]
    return {**raw, "content": blocks} if blocks else None


def identity(raw: Raw) -> object:
    return content.identity(raw)


def note(text: str) -> Raw:
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def clip(raw: Raw, keep: int, ref: int) -> Raw:
    return content.clip_message(raw, keep, ref)
