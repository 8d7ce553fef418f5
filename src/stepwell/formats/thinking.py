"""The thinking rule: Anthropic signs a thinking block against all that precedes it, so a change of the view
spoils the blocks that stay.

The remedy follows from the history and the place of the last change alone. It is therefore the same in every
later request, which the blocks made since then depend on.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from stepwell.formats.anthropic import DROP_SPOILED, note
from stepwell.formats.fields import Raw, kind

_BOUND = "bound to a different conversation"
_GO_ON = "[The context was rearranged here. This is no new request: go on with the work.]"
_AGAINST_A_REMEDY = re.compile(r"block_binding|thinking-binding|anthropic-beta|passed back|reasoning_content")


@dataclass(frozen=True, slots=True)
class Turn:
    """One of the model's messages."""

    thinks: bool
    calls: bool


@dataclass(frozen=True, slots=True)
class Remedy:
    stripped: tuple[int, ...] = ()
    """The positions of the messages that are to go without their thinking."""
    setting: Raw | None = None
    """Or the `thinking` field that has the provider drop it."""
    open_turn: int | None = None
    """Where that field cannot be set: the message whose results are to be followed by the `closing`."""

    def __bool__(self) -> bool:
        return bool(self.stripped or self.setting)

    def __str__(self) -> str:
        if self.setting:
            return "the provider is asked to drop the thinking blocks from before the commit"
        return f"thinking from before the commit is left out of {len(self.stripped)} messages"


def binds(model: str, speaks_messages: bool) -> bool:
    """Assumed until a refusal shows otherwise. DeepSeek speaks Messages, and wants all thinking back."""
    name = model.lower()
    return "claude" in name or (speaks_messages and "deepseek" not in name)


def binds_according_to(error: str, remedied: bool) -> bool | None:
    """What a refusal shows: that the provider checks signatures, that it refuses our remedy, or neither."""
    if _BOUND in error:
        return True
    return False if remedied and _AGAINST_A_REMEDY.search(error) else None


def remedy(turns: Mapping[int, Turn], setting: Raw | None) -> Remedy:
    """`turns` are those in view from before the change. `setting` is the request's `thinking`, which may be
    empty, or none where that cannot be set.
    """
    spoiled = tuple(at for at, turn in turns.items() if turn.thinks)
    if not spoiled or (setting and setting.get("block_binding") == DROP_SPOILED):
        return Remedy()
    # A turn that awaited its tool results must keep its thinking.
    settable = setting is not None and "block_binding" not in setting and kind(setting) != "disabled"
    if turns[max(turns)].calls and settable:
        return Remedy(setting={"type": "adaptive", **(setting or {}), "block_binding": DROP_SPOILED})
    return Remedy(spoiled, open_turn=max(turns) if turns[max(turns)].calls and setting is None else None)


def closing() -> list[Raw]:
    """An answer and a message of the user's. The turn before them is over, so it needs no thinking."""
    return [{"role": "assistant", "content": [{"type": "text", "text": "…"}]}, note(_GO_ON)]
