"""The user's words: what they typed, what they answered to a question tool, and why they refused a call."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from stepwell.distill.calls import Exchange, json_object
from stepwell.distill.changes import WRITES
from stepwell.tower import tokens
from stepwell.tower.checkpoint import quoted_in
from stepwell.tower.facts import Quote, shorten
from stepwell.tower.message import Entry, Origin

_BARE_TOKENS = 12
_QUESTION_TOKENS = 45
_QUESTION_TOOLS = {"askuserquestion", "requestuserinput", "question", "askuser", "askfollowupquestion"}
_ASKED = re.compile(r"(?:(?<=[.!?]\s)|(?<=[。！？\n])|^)(?:[^\n.!?。！？]|[.!](?=\S))+[?？]")
_YES_OR_NO = re.compile(
    r"(?:yes|yeah|yep|no|nope|ok|okay|sure)\b|好|是的|对|可以|不用|不要|不，", re.IGNORECASE
)
_CHOICE = re.compile(r"(?:option |方案|选|第)?\s*[1-9a-d一二三四][个种.)。]?", re.IGNORECASE)
_ANSWERED = re.compile(r'"([^\n]{1,2000}?)"="(.*?)"(?=, "|\.? [A-Za-z]|\.?$)', re.DOTALL)
# Anchored, and only looked for in failed results: a file that the model reads may contain such words.
_REFUSAL = re.compile(
    r"(?:Error: )?The user (?:doesn't want to proceed|chose to keep planning|rejected|denied|declined)"
    r".{0,400}?(?:the user said|(?:their|following) feedback|reason for the rejection):\s*(.+)",
    re.DOTALL,
)


def quotes(entries: Sequence[Entry], calls: Sequence[Exchange], before: str) -> list[Quote]:
    """`before` is what the model had just said when the span begins."""
    found = []
    for entry in entries:
        message = entry.message
        if said := message.said.strip():
            found.append(Quote(entry.ref, said, _question(before, said)))
            before = ""
        elif message.origin is Origin.MACHINE:  # Perhaps a checkpoint, handed on from another conversation.
            found += [Quote(entry.ref, text) for text in quoted_in(message.text)]
        elif message.origin is Origin.MODEL:
            before = message.text or before * message.joins
    found += [quote for exchange in calls for quote in _through_tool(exchange)]
    return sorted(found, key=lambda quote: quote.ref)


def _question(before: str, said: str) -> str:
    """A bare "yes, leave it" means nothing without what the model had asked."""
    if tokens.estimate(said) > _BARE_TOKENS * (3 if _YES_OR_NO.match(said) else 1):
        return ""
    asked = " ".join(_ASKED.findall(before[-600:])[-2:])
    if _CHOICE.fullmatch(said) and before:  # The options matter more than the question before them.
        return " ".join(before[-tokens.chars_within(before, 2 * _QUESTION_TOKENS) :].split())
    return _one_line(asked)


def _one_line(question: str) -> str:
    return shorten(" ".join(question.split()), _QUESTION_TOKENS)


def _through_tool(exchange: Exchange) -> Iterator[Quote]:
    if exchange.result is None:
        return
    ref, text = exchange.result_ref, exchange.result.text
    # Without the flag, only where the result cannot be the text of some file or page.
    if exchange.failed or (exchange.path and WRITES.search(exchange.tool) and not exchange.text("command")):
        if refusal := _REFUSAL.match(text):
            reason = refusal[1].partition("<system-reminder>")[0].strip()
            call = f"{exchange.call.name} {exchange.command or exchange.path}"
            yield Quote(ref, reason, _one_line(f"{call.strip()} (a call, refused)"))
    elif exchange.tool in _QUESTION_TOOLS:
        for question, answer in _answers(exchange, text):
            if answer.strip():
                yield Quote(ref, answer.strip(), _one_line(question))


def _answers(exchange: Exchange, text: str) -> list[tuple[str, str]]:
    listed = exchange.arguments.get("questions")
    asked = {str(q.get("id")): str(q.get("question", "")) for q in _objects(listed)}
    reply = json_object(text)
    answers = reply.get("answers")
    if isinstance(answers, dict):  # Codex keys them by id.
        answers = [{"id": key, **value} for key, value in answers.items() if isinstance(value, dict)]
    if answers:
        return [(asked.get(str(answer.get("id")), ""), _chosen(answer)) for answer in _objects(answers)]
    if question := exchange.text("question"):
        return [] if exchange.did_nothing else [(question, str(reply.get("answer", "")) if reply else text)]
    return _ANSWERED.findall(text[:20_000])


def _chosen(answer: dict[str, Any]) -> str:
    picked = answer.get("selected") or answer.get("answers")
    parts = [*(picked if isinstance(picked, list) else [picked]), answer.get("custom")]
    return "; ".join(part for part in parts if isinstance(part, str) and part)


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
