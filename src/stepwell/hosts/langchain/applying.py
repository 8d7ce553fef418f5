"""Building the request to send. The agent's state is never changed, so it holds none of our messages."""

from collections.abc import Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage

from stepwell.engine import Place, Prepared
from stepwell.formats import chat, thinking
from stepwell.formats.anthropic import BINDING_BETA
from stepwell.formats.fields import Raw
from stepwell.formats.thinking import Turn
from stepwell.hosts.langchain import models
from stepwell.hosts.langchain.messages import clipped, split, without_thinking


def applied(request: ModelRequest[Any], prepared: Prepared) -> tuple[ModelRequest[Any], bool]:
    """The request as prepared, and whether its thinking had to be mended."""
    shown, messages = split(request.messages)
    remedy = thinking.remedy(_turns(messages, prepared), _setting(request))
    for position in remedy.stripped:
        messages[position] = without_thinking(messages[position])
    for start, stop, text, keep, ref, ending, _ in prepared.places:
        if text:
            shown.append(HumanMessage(text, additional_kwargs={"lc_source": "stepwell"}))
        elif ending:
            content = chat.with_ending({"content": messages[start].content}, ending)
            shown.append(messages[start].model_copy(update=content))
        else:
            shown += [clipped(messages[start], keep, ref)] if keep else messages[start:stop]
    request = _with_setting(request, remedy.setting) if remedy.setting else request
    return request.override(messages=shown), bool(remedy)


def with_all_spoiled(request: ModelRequest[Any], places: tuple[Place, ...]) -> ModelRequest[Any]:
    """Without the archive, nobody can say against which view the thinking was signed."""
    messages = split(request.messages)[1]
    whole = Place(0, len(messages))
    return applied(request, Prepared(places or (whole,), messages.__getitem__, whole.stop))[0]


def _turns(messages: Sequence[AnyMessage], prepared: Prepared) -> dict[int, Turn]:
    return {
        position: Turn(without_thinking(message) != message, bool(message.tool_calls))
        for position in prepared.spoiled_positions()
        if isinstance(message := messages[position], AIMessage)
    }


def _setting(request: ModelRequest[Any]) -> Raw | None:
    if not models.speaks_messages(request.model):
        return None
    return dict(request.model_settings.get("thinking") or getattr(request.model, "thinking", None) or {})


def _with_setting(request: ModelRequest[Any], setting: Raw) -> ModelRequest[Any]:
    settings = request.model_settings
    betas = [*(settings.get("betas") or getattr(request.model, "betas", None) or ()), BINDING_BETA]
    # The model's own `thinking` would win over a setting of that name.
    body = {**settings.get("extra_body", {}), "thinking": setting}
    return request.override(model_settings={**settings, "extra_body": body, "betas": betas})
