"""A program's list of chat messages to the engine, and the list to send back."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stepwell.distill.observer import Summarizer
from stepwell.engine import Conversation, Listed, Prepared, Request
from stepwell.errors import ArchiveError, NotFoundError, WindowError
from stepwell.formats import chat
from stepwell.formats.fields import plain
from stepwell.tower import tokens
from stepwell.tower.lines import Shape

log = logging.getLogger(__name__)


def fit(
    conversation: Conversation,
    messages: Sequence[Any],
    shape: Shape,
    summarizer: Summarizer | None,
    schemas: str = "",
) -> list[Any]:
    lead = next((at for at, raw in enumerate(messages) if not chat.is_preamble(plain(raw))), len(messages))
    preamble = list(messages[:lead])
    history = Listed(list(messages[lead:]), chat.read, chat.identity, echoes=True, first=lead)
    overhead, prompt = tokens.estimate(schemas) + _cost(preamble), tokens.checksum(schemas, str(preamble))
    request = Request(history, replace(shape, overhead=overhead, prompt=prompt), summarizer, lead)
    try:
        prepared = conversation.prepare(request)
    except ArchiveError as error:
        return preamble + _unsaved(conversation, request, error)
    if not prepared.fits:
        raise WindowError(
            "the last step cannot be made to fit the window while its tool calls are unanswered"
        )
    return preamble + _built(prepared)


def _unsaved(conversation: Conversation, request: Request, error: ArchiveError) -> list[Any]:
    """The request with the stored swaps only: what the archive lacks must not leave the view."""
    try:
        prepared = conversation.look(request)
    except NotFoundError:
        raise error from None
    messages, shape = _built(prepared), request.shape
    if (shape.overhead + _cost(messages)) * prepared.scale > shape.window - shape.reserve:
        raise ArchiveError(f"{error}; until it can be, the history does not fit the window") from error
    log.warning("nothing is compacted for now: %s", error)
    return messages


def _built(prepared: Prepared) -> list[Any]:
    messages: list[Any] = []
    for start, stop, text, keep, ref, ending, _ in prepared.places:
        if text:
            messages.append(chat.note(text))
        elif keep:
            messages.append(chat.clip(plain(prepared.message(start)), keep, ref))
        elif ending:
            messages.append(chat.with_ending(plain(prepared.message(start)), ending))
        else:
            messages += map(prepared.message, range(start, stop))
    return messages


def _cost(messages: Sequence[Any]) -> int:
    return sum(chat.read(plain(raw)).estimate() for raw in messages)
