"""Token estimates, and their correction by what the provider reports."""

import hashlib
import zlib
from collections.abc import Iterable

LATIN = 0.3
CHINESE = 0.6
IMAGE = 1200
MESSAGE = 4
LEAST_WINDOW = 1000
"""A smaller figure is taken for a mistake, whoever gives it."""

_SCALES = (0.4, 4.0)
TOO_SMALL_TO_TELL = 200


def estimate(text: str) -> int:
    """Tokens by script. UTF-8 length stands in for the script: it needs no pass in Python."""
    if text.isascii():
        return int(len(text) * LATIN + 0.999)
    wide = (len(text.encode("utf-8", "surrogatepass")) - len(text)) / 2
    return int(len(text) * LATIN + wide * (CHINESE - LATIN) + 0.999)


def calibrate(scale: float, estimated: int, reported: int) -> float:
    """The new ratio of real tokens to estimated ones.

    It rises at once and falls by halves, because only an undercount can overflow. A report far below
    any tokenizer's count (some relays leave out the cached part) is ignored.
    """
    low, high = _SCALES
    if estimated < TOO_SMALL_TO_TELL or reported < estimated * low / 2:
        return scale
    seen = min(max(reported / estimated, low), high)
    return seen if seen > scale else (scale + seen) / 2


def chars_within(text: str, tokens: float) -> int:
    """About how many characters of this text cost that many tokens."""
    return max(0, int(len(text) * tokens / max(estimate(text), 1)))


def fair_share(costs: Iterable[float], room: float) -> float:
    """The one size to which the largest must be cut for all to fit. Infinite if they fit as they are."""
    ordered = sorted(costs)
    for place, cost in enumerate(ordered):
        if cost > (each := room / (len(ordered) - place)):
            return each
        room -= cost
    return float("inf")


def fingerprint(text: str) -> str:
    """Stands for a text in what is stored, so it must not change."""
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def checksum(*texts: str) -> int:
    """Tells one system prompt from another."""
    return zlib.crc32("".join(texts).encode(errors="replace"))


def short(tokens: float) -> str:
    """9800 as 9.8k."""
    if tokens >= 999_950:
        return f"{tokens / 1e6:.1f}M"
    return f"{tokens / 1000:.1f}k" if tokens >= 100 else str(round(tokens))
