"""`keepDays`: each worker deletes the conversations that have gone unused for that long."""

import logging
import threading
import time

from stepwell.archive.store import Archive
from stepwell.errors import ArchiveError
from stepwell.settings.saved import Config

log = logging.getLogger(__name__)

_BETWEEN_LOOKS = 60
_DAY = 86_400


def start(archive: Archive, config: Config, host: str, closed: threading.Event) -> None:
    def repeat() -> None:
        while True:
            try:
                _expire(archive, config, host)
            except ArchiveError as error:
                if not closed.is_set():
                    log.warning("keepDays could not be applied: %s", error)
            if closed.wait(_BETWEEN_LOOKS):
                return

    threading.Thread(target=repeat, name="stepwell-expiry", daemon=True).start()


def _expire(archive: Archive, config: Config, host: str) -> None:
    if days := config.current().keep_days:
        # What one program was given must not delete the conversations of other hosts in its home.
        is_own = "keepDays" in config.fixed or "keepDays" in config.host
        if count := archive.expire(time.time() - days * _DAY, host if is_own else None):
            log.info("%d conversations were deleted, unused for over %g days (keepDays)", count, days)
