"""What only a running host can do for the panel. Without one, the panel reads, and edits settings."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from stepwell.engine import Conversation, Engine


class Live(Protocol):
    """Called from worker threads, and may block. A StepwellError is shown to the user as it is.

    Only conversations that `engine.host` recorded are passed in.
    """

    @property
    def engine(self) -> Engine: ...

    def hold(self, name: str) -> AbstractContextManager[Conversation]:
        """The conversation, up to date and with its summarizer."""

    def commit(self, name: str) -> bool:
        """Commit what is ready. False if the conversation is busy and its next step will."""

    def pin(self, name: str, text: str, wanted: bool) -> None:
        """Add the pin, or remove it."""

    def compact_all(self) -> None:
        """Start a sweep now, and return without waiting for it."""

    def models(self) -> Mapping[str, Sequence[str]]:
        """The models that could distill, by provider. Empty if the host cannot tell."""

    def instruction(self) -> str:
        """What `summaryPromptMode=host` sends. Empty if the host has no instruction of its own."""
