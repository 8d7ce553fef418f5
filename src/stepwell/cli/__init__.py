"""The `stepwell` command."""

import contextlib
import io
import sys

from stepwell.cli.output import tell
from stepwell.cli.run import run_if_plain
from stepwell.errors import StepwellError


def main() -> None:
    # A GBK console cannot show every character of a conversation; that must not end the command.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        run_if_plain(sys.argv[1:])
        from stepwell.cli.app import app

        app(prog_name="stepwell")
    except StepwellError as error:
        tell(error)
        sys.exit(1)
    except OSError as error:
        tell(": ".join(str(part) for part in (error.filename, error.strerror or error) if part))
        _drop_unwritable_output()
        sys.exit(1)


def _drop_unwritable_output() -> None:
    """Or Python tries it again at exit, and reports the same fault a second time."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            sys.stdout.close()
