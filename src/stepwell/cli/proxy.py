"""`stepwell proxy`: compaction for any agent that takes a base URL."""

from typing import Annotated

import typer


def proxy(
    upstream: Annotated[
        str,
        typer.Option(metavar="URL", help="The provider's address. Each request's path is appended to it."),
    ],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8437,
    window: Annotated[
        str | None,
        typer.Option(metavar="N", help="The context window in tokens. Default: by the model's name."),
    ] = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Compact any agent's history on its way to the model."""
    import asyncio
    import contextlib

    from stepwell.cli.window import window_tokens
    from stepwell.errors import InputError
    from stepwell.hosts.proxy.journal import log_aloud
    from stepwell.hosts.proxy.server import serve
    from stepwell.hosts.proxy.upstream import base_url
    from stepwell.settings.home import default_home
    from stepwell.tower.tokens import LEAST_WINDOW

    address, home = base_url(upstream, "--upstream"), default_home()
    if not host.strip():  # To the system, no address means every address.
        raise InputError("--host needs an address, such as 127.0.0.1")
    tokens = None if window is None else window_tokens(window, LEAST_WINDOW)
    log_aloud(home)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(home, address, host, port, tokens))
