"""A text in the pieces in which it is indexed."""

import re
from dataclasses import dataclass

from stepwell.archive.search.encoded import without_encoded
from stepwell.archive.search.text import JOINED_RUN, columns, pairs, triples

_PIECE_CHARS = 16_000
_WIDE_PIECE_CHARS = 4000
"""A character of Chinese or Thai costs several times as much to index as one of English."""
_OVERLAP = 2000
"""The longest query, so that any phrase lies whole in one piece."""
_WORD_END = re.compile(r"\w{0,200}")


@dataclass(frozen=True, slots=True)
class Row:
    """One piece as the index takes it."""

    words: str
    parts: str
    held: str

    @property
    def size(self) -> int:
        return sum(len(column.encode()) for column in (self.words, self.parts, self.held))


class Pieces:
    """Part of the archive's format, like `text.py`. There is always one, and each is analyzed on demand."""

    def __init__(self, text: str) -> None:
        self._text = text = without_encoded(text)
        self._ranges: list[tuple[int, int]] = []
        start = 0
        while True:
            ahead = text[start : start + _PIECE_CHARS]
            is_wide = len(ahead.encode(errors="replace")) > 1.2 * len(ahead)
            following = self._word_end(start + (_WIDE_PIECE_CHARS if is_wide else _PIECE_CHARS))
            end = self._word_end(following + _OVERLAP)
            self._ranges.append((start, end))
            if end == len(text):
                return
            start = following

    def _word_end(self, at: int) -> int:
        found = _WORD_END.match(self._text, at)
        return found.end() if found else at

    def __len__(self) -> int:
        return len(self._ranges)

    def row(self, number: int) -> Row:
        text = self._text[slice(*self._ranges[number])]
        apart = (
            text if text.isascii() else JOINED_RUN.sub(r" \g<0> ", text)
        )  # From Latin words that touch it.
        return Row(*columns(apart), " ".join(filter(None, (pairs(text), triples(text)))))
