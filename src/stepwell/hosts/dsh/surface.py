"""DSH's surface, the log events that the model sees, in terms of our refs.

The nth message appended to the surface has the ref n, system prompts aside. So refs follow from the log
alone, and a fork has the same ones.
"""

from dataclasses import dataclass
from typing import Any

from stepwell.formats import dsh
from stepwell.tower.message import Message


@dataclass(frozen=True, slots=True)
class Node:
    seq: int
    first: int = 0
    """Zero for a system prompt."""
    last: int = 0
    checkpoint: str | None = None
    keep: int | None = None
    """Set when a shortened copy stands in for the message."""
    system: int = 0
    """The estimate for a system prompt."""


@dataclass(frozen=True, slots=True)
class Logged:
    """A checkpoint that was committed at some time, by anyone."""

    first: int
    last: int
    text: str
    replaced: tuple[tuple[int, int], ...]
    """The ranges of the checkpoints that it took the place of."""


class Surface:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.count = 0

    def append(self, seq: int, keep: int | None = None) -> None:
        self.count += 1
        self.nodes.append(Node(seq, self.count, self.count, keep=keep))

    def append_system(self, seq: int, raw: dict[str, Any]) -> None:
        self.nodes.append(Node(seq, system=dsh.read(raw).estimate()))

    def replace(self, seq: int, start_seq: int, end_seq: int, raw: dict[str, Any]) -> Logged | None:
        start, stop = self.index(start_seq), self.index(end_seq) + 1
        old = [node for node in self.nodes[start:stop] if node.first]
        message, text = dsh.read(raw), dsh.checkpoint_text(raw)
        if not old:
            self.nodes[start:stop] = [Node(seq, system=message.estimate())]
            return None
        first, last = old[0].first, old[-1].last
        if text is None and len(old) == 1 and old[0].checkpoint is None:
            self.nodes[start:stop] = [Node(seq, first, last, keep=kept_of(message))]
            return None
        text = "\n".join(message.parts()) if text is None else text
        self.nodes[start:stop] = [Node(seq, first, last, checkpoint=text)]
        return Logged(first, last, text, tuple((n.first, n.last) for n in old if n.checkpoint is not None))

    def index(self, seq: int) -> int:
        return next(at for at, node in enumerate(self.nodes) if node.seq == seq)

    def seqs(self, first: int, last: int) -> tuple[int, int]:
        """The first and last node of a range of refs."""
        inside = [node.seq for node in self.nodes if first <= node.first <= last]
        return inside[0], inside[-1]


def kept_of(shown: Message) -> int:
    """About how many characters a shortened copy keeps, whoever shortened it."""
    return max(1, max(map(len, shown.parts()), default=0) - 70)
