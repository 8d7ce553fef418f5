"""The paths and identifiers that a later tool call is likely to need spelled exactly."""

import re
from collections.abc import Iterator, Sequence

from stepwell.tower.facts import MOST_TERM_TOKENS
from stepwell.tower.message import Entry

_WORD = re.compile(r"[A-Za-z0-9_~/][A-Za-z0-9_./\\~@-]{3,}")
_NAME_LIKE = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]|\w[/\\]\w|\w\w\.[A-Za-z]")
_NOISE = re.compile(r"^[\d._/-]+$|^[A-Za-z0-9+/]{32,}$|^(?:toolu|call)_")
_ESCAPE = re.compile(r"\\[nrt\"]")
_LONGEST = 120
_SCANNED_CHARS = 20_000


def terms(entries: Sequence[Entry]) -> list[str]:
    """Newest first. What the model or the user wrote comes before what a tool only printed."""
    written: dict[str, None] = {}
    printed: dict[str, None] = {}
    for entry in reversed(entries):
        message = entry.message
        for text in (*(_ESCAPE.sub(" ", call.arguments) for call in message.calls), message.text):
            written.update(dict.fromkeys(_names(text)))
        if len(written) > MOST_TERM_TOKENS / 3:
            break
        if len(printed) < MOST_TERM_TOKENS / 3:
            for result in message.results:
                printed.update(dict.fromkeys(_names(result.text)))
    return list(written | printed)


def _names(text: str) -> Iterator[str]:
    for found in _WORD.findall(text[:_SCANNED_CHARS]):
        word = found.rstrip(".-/\\")
        if len(word) <= _LONGEST and _NAME_LIKE.search(word) and not _NOISE.search(word):
            yield word
