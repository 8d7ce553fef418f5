"""A history in one of the wire protocols, as a host holds it."""

from collections.abc import Sequence
from typing import Any, Protocol

from stepwell.formats.fields import Raw
from stepwell.formats.wires import Wire


class Source(Protocol):
    @property
    def wire(self) -> Wire: ...

    @property
    def carried(self) -> Sequence[int]:
        """The positions of the messages that must outlive any swap."""

    def raw(self, position: int) -> Any: ...

    def answer(self, position: int) -> Raw | None:
        """The message, if it is the model's."""
