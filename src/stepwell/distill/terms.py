"""The paths and identifiers that a later tool call is likely to need spelled exactly."""

import re
from collections.abc import Iterator, Sequence

from stepwell.tower.message import Entry
from stepwell.tower.terms import Term

_WORD = re.compile(r"[A-Za-z0-9_~/.][A-Za-z0-9_./\\~@-]{3,}")
_NAME_LIKE = re.compile(r"[A-Za-z0-9]_+[A-Za-z0-9]|[a-z][A-Z]|\w[/\\]\w|\w\w\.[A-Za-z]")
_PATH_LIKE = re.compile(r"[/\\]|\.[a-z]{1,4}$")
_NOISE = re.compile(r"^[\d._/-]+$|^[A-Za-z0-9+/]{32,}$|^(?:toolu|call)_|^//")
_ESCAPE = re.compile(r'\\[\\nrt"]')
_WRITTEN = 3
"""What the model or the user wrote counts for this many of what a tool only printed."""
_LONGEST = 120
_SCANNED_CHARS = 60_000


def terms(entries: Sequence[Entry]) -> Iterator[Term]:
    """One for each entry that has it."""
    for entry in reversed(entries):
        message = entry.message
        weights = {name: 1 for result in message.results for name in _names(result.text, chains=False)}
        for text in (message.text, *(call.arguments for call in message.calls)):
            weights |= dict.fromkeys(_names(text, chains=True), _WRITTEN)
        yield from (Term(name, weight, entry.ref) for name, weight in weights.items())


def _names(text: str, chains: bool) -> Iterator[str]:
    """A chain such as `self.retry_budget.left` gives its parts, and with `chains` itself too."""
    text = text[:_SCANNED_CHARS]
    if text.lstrip().startswith(("{", "[")):  # JSON, as arguments are and many results.
        text = _ESCAPE.sub(lambda found: "\\" if found[0] == "\\\\" else " ", text)
    for found in dict.fromkeys(_WORD.findall(text)):
        word = found.rstrip(".-/\\")
        if len(word) > _LONGEST or not _NAME_LIKE.search(word) or _NOISE.search(word):
            continue
        if chains or _PATH_LIKE.search(word):
            yield word
        if "/" not in word and "\\" not in word and (not chains or "." in word):
            yield from (part for part in word.split(".") if _NAME_LIKE.search(part))
