"""The part of a message that shows its best match."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from stepwell.archive.search.query import Term
from stepwell.archive.search.text import fold

_REACH = 160
"""The matches that count together lie within this many characters."""
_MARKS = 5000
_ENDINGS = "ing|ion|ment|ness|ful|ous|ism|[ai]bi?l|[ae]n[ct]|a[lt]|e[dr]|i[ctvz]|l[iy]|[eisy]"
_ROOT = re.compile(rf"(.{{3,}}?)(?:{_ENDINGS}){{0,4}}")
_ENDING = re.compile(rf"(?:(?<=(.))\1)?(?:{_ENDINGS}){{0,4}}(?![a-z])")
_LETTER = re.compile(r"[a-z0-9_]")


def literally(text: str, folded: str) -> Iterator[tuple[int, int]]:
    """Where the text stands as it was typed, and not as the middle of a longer word."""
    words = text.split()
    if not all(word in folded for word in words):
        return
    opens, closes = _LETTER.match(text), _LETTER.match(text[-1])
    for start, end in _spans(words, r"\s+", folded):
        inside = (opens and start and _LETTER.match(folded, start - 1)) or (
            closes and _LETTER.match(folded, end)
        )
        if not inside:
            yield start, end


def _spans(words: Sequence[str], between: str, folded: str) -> Iterator[tuple[int, int]]:
    """One word needs no pattern, and compiling patterns is a large part of a search."""
    if len(words) != 1:
        yield from (found.span() for found in re.finditer(between.join(map(re.escape, words)), folded))
        return
    end = 0
    while (start := folded.find(words[0], end)) >= 0:
        end = start + len(words[0])
        yield start, end


def holds(term: Term, folded: str) -> bool:
    return next(occurrences(term, folded), None) is not None


def best_start(text: str, folded: str, whole: Term, weights: Sequence[tuple[Term, float]], width: int) -> int:
    """Of `width` characters that show the best match. `weights` has the terms that the message holds."""
    if len(text) <= width:
        return 0
    exact = next(literally(whole.text, folded), None)
    first, last = exact or densest(folded, weights)
    lead = max(0, width - (last - first)) // 3
    return max(0, min(unfolded(text, folded, first) - lead, len(text) - width))


def one_line(text: str, start: int, width: int) -> str:
    shown = " ".join(text[start : start + width].split()).encode(errors="replace").decode()
    return "…" * (start > 0) + shown + "…" * (start + width < len(text))


def densest(folded: str, weights: Sequence[tuple[Term, float]]) -> tuple[int, int]:
    """The first and last match of the stretch whose different terms weigh the most."""
    marks: list[tuple[int, str, float]] = []
    for term, weight in sorted(weights, key=lambda pair: -pair[1]):
        if len(marks) < _MARKS:
            marks += [(at, term.text, weight) for at, _ in islice(occurrences(term, folded), 4 * _MARKS)]
    marks.sort()
    inside: Counter[str] = Counter()
    best, found, total, left = 0.0, (0, 0), 0.0, 0
    for at, text, weight in marks:
        while marks[left][0] < at - _REACH:
            _, gone, lost = marks[left]
            inside[gone] -= 1
            total -= 0 if inside[gone] else lost
            left += 1
        total += 0 if inside[text] else weight
        inside[text] += 1
        if total > best + 1e-9:
            best, found = total, (marks[left][0], at + len(text))
    return found


def occurrences(term: Term, folded: str) -> Iterator[tuple[int, int]]:
    """In any word form. SQLite does not tell where it matched, so this comes close to its stemmer."""
    roots = [_root(token) for token in term.tokens]
    loose = []
    strict = False
    for at, end in _spans(roots, r"[a-z]{0,8}?[\W_]*", folded):
        begins = not (at and "a" <= folded[at - 1] <= "z")
        if not roots[0].isascii() or (begins and _ENDING.match(folded, end)):
            strict = True
            yield at, end
        else:
            loose.append((at, end))
    if not strict:  # Then the match is a part of an identifier.
        yield from loose


def _root(word: str) -> str:
    root = found[1] if word.isascii() and (found := _ROOT.fullmatch(word)) else word
    return root[:-1] if len(root) > 3 and root[-1] == root[-2] and root.isalpha() else root


def unfolded(text: str, folded: str, at: int) -> int:
    """The place in the text of a place in its folded form, where one character may have become several."""
    if len(text) == len(folded):
        return at
    place = 0
    for step in (4096, 64, 1):
        while place < len(text) and (size := len(fold(text[place : place + step]))) <= at:
            place, at = place + step, at - size
    return place
