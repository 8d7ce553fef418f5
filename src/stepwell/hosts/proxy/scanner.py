"""JSON with byte offsets, so that whatever we do not change goes out exactly as it came."""

import json
import re
from typing import Any

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")


class Scanner:
    """Raises ValueError or RecursionError on what is not JSON."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        # JSON's structure is ASCII, and in Latin-1 a character's index is its byte's.
        self._text = body.decode("latin-1")
        self.at = 0

    def peek(self) -> str:
        """The next character that is not white space; nothing at the end."""
        if space := _SPACE.match(self._text, self.at):
            self.at = space.end()
        return self._text[self.at : self.at + 1]

    def skip(self, mark: str) -> bool:
        found = self.peek() == mark
        self.at += found
        return found

    def expect(self, mark: str) -> None:
        if not self.skip(mark):
            raise ValueError(f"expected {mark!r} at byte {self.at}")

    def value(self) -> tuple[Any, int]:
        """The next value, and where it starts."""
        self.peek()
        start = self.at
        value, self.at = _DECODER.raw_decode(self._text, start)
        source = self._body[start : self.at]
        return value if source.isascii() else load(source), start


def load(source: bytes) -> Any:
    return json.loads(source.decode("utf-8", "surrogatepass"))


def dump(value: object) -> bytes:
    """A lone surrogate has no UTF-8 form, and Python's escape for one is also JSON's."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
