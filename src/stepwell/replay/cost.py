"""What a sequence of requests costs under a prefix cache. Pure.

Prices are ratios to one uncached input token, so a cost reads as so many tokens at the full input price.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

Part = tuple[Hashable, int]
"""A piece of a request: what tells it from any other, and its tokens."""


@dataclass(frozen=True, slots=True)
class Prices:
    hit: float
    output: float


PRICES = (Prices(hit=0.1, output=4), Prices(hit=0.02, output=4))
"""A usual cache discount and a steep one: it is the discount that decides whether compaction pays."""


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a model, for the conversation or for a summary."""

    input: int
    cached: int = 0
    """The part of the input that is read from the cache."""
    output: int = 0

    def cost(self, prices: Prices) -> float:
        return self.input - self.cached + self.cached * prices.hit + self.output * prices.output


@dataclass(slots=True)
class Cache:
    """Holds the previous request, and never expires. A hit ends at the first part that differs."""

    held: Sequence[Part] = ()

    def send(self, parts: Sequence[Part], output: int = 0) -> Request:
        cached = 0
        for before, part in zip(self.held, parts, strict=False):
            if before != part:
                break
            cached += part[1]
        self.held = tuple(parts)
        return Request(sum(tokens for _, tokens in parts), cached, output)


def total(requests: Iterable[Request]) -> Request:
    sent = cached = output = 0
    for request in requests:
        sent, cached, output = sent + request.input, cached + request.cached, output + request.output
    return Request(sent, cached, output)
