"""Text as the index sees it.

Part of the archive's format: the index keeps no text, so a message leaves it by being analyzed again.
"""

import json
import re
import unicodedata

UNSPACED = (
    "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
)
"""Han, kana and Hangul, whose words no space sets apart. Each character is indexed as a word."""

_RUN = re.compile(f"[{UNSPACED}]+")
_SYMBOL = re.compile(rf"[^\w\x00-\x7f{UNSPACED}]+")
"""SQLite takes characters newer than its tables, such as many emoji, for letters of the word they touch."""
_ACCENT = re.compile("[\u0300-\u036f]+")
_HUMP = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NAME = re.compile(r"(?<![A-Za-z0-9_])[A-Za-z0-9][a-z0-9]*+[A-Z_][A-Za-z0-9_]*")
_LONGEST_NAME = 80
"""Anything longer is encoded data, whose pieces would only fill the index."""
_JSON = re.compile(r'\s*[\[{][\[{\s]*"')
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
_COLOR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def readable(text: str) -> str:
    """Without JSON's escapes and a terminal's colors, which hide words or glue them together."""
    if _JSON.match(text):
        text = _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)
    return _COLOR.sub("", text)


def plain(text: str) -> str:
    """Without accents, full-width forms and lone surrogates."""
    if text.isascii():
        return text
    apart = unicodedata.normalize("NFKD", text.encode(errors="replace").decode())
    return unicodedata.normalize("NFC", _ACCENT.sub("", apart))


def fold(text: str) -> str:
    return plain(text).casefold()


def spaced(text: str) -> str:
    """With each unspaced character set apart."""
    if text.isascii():
        return text
    return _RUN.sub(lambda run: f" {' '.join(run[0])} ", _SYMBOL.sub(" ", text))


def pairs(text: str) -> str:
    """Each unspaced character with the one after it."""
    runs = [] if text.isascii() else _RUN.findall(plain(text))
    return " ".join(run[at : at + 2] for run in runs for at in range(len(run) - 1))


def humps(name: str) -> list[str]:
    return _HUMP.findall(name) if name.isascii() and len(name) <= _LONGEST_NAME else [name]


def columns(text: str) -> tuple[str, str]:
    """The words in order, and the other spellings of identifiers: camel case split, snake case joined."""
    text = plain(text)
    spellings = []
    for name in dict.fromkeys(_NAME.findall(text)):
        pieces = name.split("_")
        if len(parts := humps(name)) > len(pieces):
            spellings += parts
        if len(pieces) > 1:
            spellings.append("".join(pieces))
    return spaced(text.casefold()), " ".join(spellings)
