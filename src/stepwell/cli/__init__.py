"""The `stepwell` command. Each command imports what it needs when it runs, so that --help is quick."""

import contextlib
import io
import sys
from typing import Annotated

import typer

from stepwell._version import VERSION
from stepwell.cli import config, conversations, dsh, mcp, panel, pins, proxy, replay, run
from stepwell.cli.output import tell
from stepwell.errors import StepwellError

app = typer.Typer(
    help="Keeps long LLM conversations inside their context window.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
# All that follows the name of the agent is the agent's.
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(replay.replay)
app.command("list")(conversations.list_conversations)
app.command()(conversations.status)
app.command()(conversations.search)
app.command()(conversations.decompress)
app.command()(conversations.export)
app.command()(conversations.forget)
app.command()(pins.pin)
app.command()(pins.pins)
app.command()(pins.unpin)
app.command()(proxy.proxy)
app.command()(mcp.mcp)
app.command()(panel.panel)
app.add_typer(config.app, name="config")
app.add_typer(dsh.app, name="dsh")


def _show_version(asked: bool) -> None:
    if asked:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # A GBK console cannot show every character of a conversation; that must not end the command.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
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
