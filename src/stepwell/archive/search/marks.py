"""Where a text holds a query, for a reader to see."""

import re
from itertools import islice
from typing import NamedTuple

from stepwell.archive.search.query import Query
from stepwell.archive.search.snippet import densest, literally, occurrences, unfolded
from stepwell.archive.search.text import fold

_MOST = 100
_READ = 20_000
_REST_OF_WORD = re.compile("[a-z]{0,8}(?![a-z])|")


class Marked(NamedTuple):
    pieces: list[str]
    """The whole text. Every second piece is a match."""
    best: int
    """Which piece to show first; zero if nothing matches."""


def marked(text: str, query: Query) -> Marked:
    """The whole query where it stands to the letter, else its words in any form."""
    folded = fold(text)
    spans = list(islice(literally(query.whole.text, folded), _MOST)) if query.whole.text else []
    best = spans[0][0] if spans else 0
    if not spans:
        terms = [term for term in query.quoted or query.terms if term.tokens]
        best = densest(folded, [(term, term.share * len(term.text)) for term in terms])[0]
        found = (span for term in terms for span in islice(occurrences(term, folded), _READ))
        nearest = sorted(found, key=lambda span: abs(span[0] - best))[:_MOST]
        spans = _joined(sorted((start, _end_of_word(folded, end)) for start, end in nearest))
    pieces, done = [], 0
    for edge in (edge for span in spans for edge in span):
        cut = unfolded(text, folded, edge - done)
        pieces.append(text[:cut])
        text, folded, done = text[cut:], folded[edge - done :], edge
    return Marked([*pieces, text], next((2 * at + 1 for at, span in enumerate(spans) if span[1] > best), 0))


def _end_of_word(folded: str, end: int) -> int:
    rest = _REST_OF_WORD.match(folded, end) if "a" <= folded[end - 1] <= "z" else None
    return rest.end() if rest else end


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Chinese is sought in pairs of characters, which overlap."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and start <= joined[-1][1]:
            start, before = joined.pop()
            end = max(end, before)
        joined.append((start, end))
    return joined
