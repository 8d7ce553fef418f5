"""`stepwell run`: a real agent, with a proxy of its own."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stepwell.cli.output import tell

if TYPE_CHECKING:
    from stepwell.hosts.proxy.run.session import Ending
    from stepwell.hosts.proxy.run.tally import Tally

_WARNING_CHARS = 240


def run(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="claude, codex, opencode or pi.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="The agent's own.")
    ] = None,
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="The provider's address. Default: the agent's own.")
    ] = None,
    window: Annotated[
        str | None, typer.Option(metavar="N", help="The context window in tokens. Default: the agent's own.")
    ] = None,
) -> None:
    """Run Claude Code, Codex, OpenCode or pi, with compaction and recall."""
    from stepwell.cli.window import window_tokens
    from stepwell.hosts.proxy.run import session
    from stepwell.hosts.proxy.run.process import end_as
    from stepwell.hosts.proxy.upstream import base_url
    from stepwell.settings.home import default_home
    from stepwell.tower.tokens import LEAST_WINDOW

    address = None if upstream is None else str(base_url(upstream, "--upstream"))
    tokens = None if window is None else window_tokens(window, LEAST_WINDOW)
    home = default_home()
    ending = session.run(home, agent, arguments or [], address, tokens, tell)
    with contextlib.suppress(OSError):  # The terminal may be gone.
        tell(_closing(ending, home))
    end_as(ending.status)


def _closing(ending: "Ending", home: Path) -> str:
    from stepwell.settings.home import LOG_NAME

    parts = [_done(ending.tally), "to see more, run `stepwell panel`"] if ending.tally else []
    if ending.warnings:
        latest = ending.warnings[-1][:_WARNING_CHARS]
        parts.append(f"{_counted(len(ending.warnings), 'warning')} in {home / LOG_NAME}, the last: {latest}")
    return "; ".join(parts)


def _done(tally: "Tally") -> str:
    from stepwell.cli.status_text import money_text

    def sums(amounts: dict[str, float]) -> str:
        return " + ".join(f"{money_text(amount)} {currency}" for currency, amount in amounts.items())

    if not tally.requests:
        return f"{_counted(tally.commits, 'commit')}, and no request was billed"
    done = f"{_counted(tally.commits, 'commit')} in {_counted(tally.requests, 'request')}"
    cost = f"{sums(tally.cost)} at {'assumed' if tally.assumed else 'list'} prices"
    same = sums(tally.cost) == sums(tally.native)
    return f"{done}; {cost}" + ("" if same else f", against about {sums(tally.native)} without Stepwell")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"
