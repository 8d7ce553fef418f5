"""What we write into DSH's session log. Released forms must stay readable for good.

A block's facts are left out: they are taken from the originals again when the archive is rebuilt.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from stepwell.tower.ledger import Block

BLOCK = "plugin:stepwell/block"
PINS = "plugin:stepwell/pins"


class BlockRecord(msgspec.Struct, frozen=True):
    id: int
    tier: int
    first: int
    last: int
    chain: str
    """The history's chain at `last`. Where it differs, the refs mean other messages."""
    summary: str
    children: tuple[int, ...] = ()
    standing: tuple[int, ...] = ()
    digest: bool = False
    final: bool = False
    format: int = 1


def write_block(block: Block, chain: bytes) -> dict[str, Any]:
    standing = tuple(quote.ref for quote in block.facts.quotes if quote.standing)
    record = BlockRecord(
        *(block.id, block.tier, block.first, block.last, chain.hex(), block.summary),
        *(block.children, standing, block.digest, block.final),
    )
    return msgspec.structs.asdict(record)


def read_block(data: object) -> BlockRecord | None:
    """None for one that is damaged or from a newer version: its checkpoint is then adopted instead."""
    try:
        record = msgspec.convert(data, BlockRecord)
    except msgspec.ValidationError:
        return None
    return record if record.format == 1 else None


def write_pins(pins: Sequence[str]) -> dict[str, Any]:
    """`text` is what the model is shown, so that the bridge can show it while the sidecar is down."""
    lines = ["The user pinned these notes. They stay in force:", *(f"- {pin}" for pin in pins)]
    return {"format": 1, "pins": list(pins), "text": "\n".join(lines) if pins else ""}


def read_pins(data: Any) -> list[str]:
    return [pin for pin in data.get("pins", []) if isinstance(pin, str)]
