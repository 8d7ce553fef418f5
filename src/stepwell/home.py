"""The folder that holds the settings, the log and the archive."""

import logging
import os
import sys
import tempfile
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs

LOG_NAME = "stepwell.log"


def default_home() -> Path:
    chosen = os.environ.get("STEPWELL_HOME")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("stepwell", appauthor=False)


def private_file(path: Path) -> Path:
    """Make sure the file exists, readable by its owner only if it is new."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    return path


def write_atomically(path: Path, text: str) -> None:
    """A reader, or a crash, sees the old content or the new and never a part."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def log_to_file(home: Path) -> None:
    """For processes of our own. Inside someone else's program, logging is theirs to set up."""
    handler = RotatingFileHandler(
        private_file(home / LOG_NAME),
        maxBytes=2_000_000,
        backupCount=1,
        encoding="utf-8",
        errors="backslashreplace",
    )
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))
    logger = logging.getLogger("stepwell")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def debug(line: str) -> None:
    if "1" in (os.environ.get("STEPWELL_DEBUG"), os.environ.get("TOWER_DEBUG")):
        print(f"stepwell: {line}", file=sys.stderr, flush=True)
