"""The proxy's own MCP server."""

import asyncio
from pathlib import Path

from aiohttp import web

from stepwell.hosts.proxy import intake
from stepwell.reading import mcp


def mount(app: web.Application, home: Path, bound: str) -> None:
    """Before any route that would catch its path."""

    async def serve(request: web.Request) -> web.Response:
        try:
            intake.admit(request, bound)
        except intake.RefusedError as error:
            return web.Response(status=error.status, text=f"stepwell: {error}")
        status, body = await asyncio.to_thread(mcp.reply, home, request.method, await request.read())
        return web.Response(status=status, body=body, content_type="application/json")

    app.router.add_route("*", mcp.PATH, serve)
