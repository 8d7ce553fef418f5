"""Opening an archive on first use."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from stepwell.errors import ArchiveError

_T = TypeVar("_T")


class Opening(Generic[_T]):
    """A failure is tried again by the next caller, but not by each of those who waited for it."""

    def __init__(self, open: Callable[[], _T]) -> None:
        self._open, self._changed, self._trying = open, threading.Condition(), False
        self._failure: ArchiveError | None = None
        self.opened: _T | None = None

    def get(self) -> _T:
        if opened := self.opened:
            return opened
        with self._changed:  # Not held during a try, or those who waited for one would wait for the next too.
            earlier = self._failure
            self._changed.wait_for(lambda: not self._trying or self._failure is not earlier)
            if self.opened:
                return self.opened
            if self._failure and self._failure is not earlier:
                raise type(self._failure)(*self._failure.args)
            self._trying = True
        failure = earlier
        try:
            self.opened = opened = self._open()
            return opened
        except ArchiveError as error:
            failure = type(error)(*error.args)  # Its traceback would keep a request alive.
            raise
        finally:
            with self._changed:
                self._trying, self._failure = False, failure
                self._changed.notify_all()

    def take(self) -> _T | None:
        """What is open, for the caller to close. The next `get` opens anew."""
        with self._changed:
            self._changed.wait_for(lambda: not self._trying)
            opened, self.opened = self.opened, None
        return opened
