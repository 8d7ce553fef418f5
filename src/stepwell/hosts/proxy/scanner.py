"""JSON with byte offsets, so that whatever we do not change goes out exactly as it came."""

import contextlib
import json
import re
from typing import Any

_DECODER = json.JSONDecoder()
_SPACE = re.compile(rb"[ \t\r\n]*")
_FIRST_REACH = 8192


class Scanner:
    """Raises ValueError or RecursionError on what is not JSON. What is jumped over is never decoded."""

    def __init__(self, body: bytes) -> None:
        self._body = body
        self.at = 0

    def peek(self) -> str:
        """The next character that is not white space; nothing at the end."""
        if space := _SPACE.match(self._body, self.at):
            self.at = space.end()
        return self._text(1)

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
        start, (value, length) = self.at, self._decode(_FIRST_REACH)
        self.at += length
        source = self._body[start : self.at]
        return value if source.isascii() else load(source), start

    def holds(self, part: bytes, start: int) -> bool:
        """Whether it lies between that offset and this one."""
        return self._body.find(part, start, self.at) >= 0

    def _decode(self, reach: int) -> tuple[Any, int]:
        text = self._text(reach)
        if len(text) < reach:
            return _DECODER.raw_decode(text)
        with contextlib.suppress(json.JSONDecodeError):
            value, length = _DECODER.raw_decode(text)
            if length + len("e+") < reach:  # Or it may be the beginning of a longer number.
                return value, length
        return self._decode(reach * 8)

    def _text(self, length: int) -> str:
        # JSON's structure is ASCII, and in Latin-1 a character's index is its byte's.
        return self._body[self.at : self.at + length].decode("latin-1")


def load(source: bytes) -> Any:
    return json.loads(source.decode("utf-8", "surrogatepass"))


def dump(value: object) -> bytes:
    """A lone surrogate has no UTF-8 form, and Python's escape for one is also JSON's."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
