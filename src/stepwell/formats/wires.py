"""The three wire protocols, apart from their messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from stepwell.formats import anthropic, chat, responses
from stepwell.formats.fields import Raw
from stepwell.tower.message import Message


class Format(Protocol):
    """A module of `formats`."""

    def read(self, raw: Raw) -> Message: ...
    def is_preamble(self, raw: Raw) -> bool: ...
    def is_carried(self, raw: Raw) -> bool: ...
    def identity(self, raw: Raw) -> object: ...
    def note(self, text: str) -> Raw: ...
    def with_ending(self, raw: Raw, text: str) -> Raw: ...
    def clip(self, raw: Raw, keep: int, ref: int) -> Raw: ...


@dataclass(frozen=True, slots=True)
class Wire:
    name: str
    format: Format
    history: str
    """The field that holds the history."""
    limits: tuple[str, ...]
    """The fields that can limit the output, the most widely known first."""
    compaction: Callable[[Raw], Raw | None] = lambda raw: None
    """The provider's own summary of earlier history, if a carried message holds one."""
    text_type: str = "text"
    """The type of a part that holds the user's text."""


CHAT = Wire("chat", chat, "messages", ("max_tokens", "max_completion_tokens"))
MESSAGES = Wire("messages", anthropic, "messages", ("max_tokens",), anthropic.compaction)
RESPONSES = Wire("responses", responses, "input", ("max_output_tokens",), responses.compaction, "input_text")
