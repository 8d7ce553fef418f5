"""Opening an archive on first use."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from stepwell.errors import ArchiveError

_T = TypeVar("_T")


class Opening(Generic[_T]):
    """A failure is tried again by the next caller, but not by each of those who waited for it."""

    def __init__(self, open: Callable[[], _T]) -> None:
        self._open, self._lock = open, threading.Lock()
        self._failure: ArchiveError | None = None
        self.opened: _T | None = None

    def get(self) -> _T:
        if opened := self.opened:
            return opened
        earlier = self._failure
        with self._lock:
            if self.opened is None:
                if self._failure and self._failure is not earlier:
                    raise type(self._failure)(*self._failure.args)
                try:
                    self.opened = self._open()
                except ArchiveError as error:
                    self._failure = type(error)(*error.args)  # Its traceback would keep a request alive.
                    raise
            return self.opened

    def take(self) -> _T | None:
        """What is open, for the caller to close. The next `get` opens anew."""
        with self._lock:
            opened, self.opened = self.opened, None
        return opened
