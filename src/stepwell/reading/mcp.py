"""The recall tools in the Model Context Protocol, for agents behind the proxy.

A server cannot know who is calling, so each call brings the handle that a checkpoint gave the model. An agent
lists the tools before its first request, so only a call loads the archive.
"""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stepwell._version import VERSION
from stepwell.errors import InputError, NotFoundError, StepwellError
from stepwell.reading.tools import TOOLS

NAME = "stepwell"
PATH = "/_stepwell/mcp"
INSTRUCTIONS = (
    "In a long conversation, checkpoints such as [b00007 · T1 · …] replace earlier messages. These tools "
    "find and read the originals. Until a checkpoint appears, there is nothing to recall."
)

_HANDLE = {
    "type": "string",
    "description": "From the last checkpoint in this conversation. It reaches all history up to there.",
}
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
"""Those that open with `initialize`. A newer client falls back to it when `server/discover` is unknown."""
_PARSE_ERROR, _INVALID_REQUEST, _UNKNOWN_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602


def listing() -> list[dict[str, Any]]:
    return [
        {
            "name": tool["name"],
            "description": tool["description"],
            "inputSchema": {
                **tool["parameters"],
                "properties": {"handle": _HANDLE, **tool["parameters"]["properties"]},
                "required": ["handle", *tool["parameters"].get("required", ())],
            },
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
            # Or Claude Code shows only the name, until the model has searched for the tool.
            "_meta": {"anthropic/alwaysLoad": True},
        }
        for tool in TOOLS
    ]


def called(home: Path, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        text, failed = _recalled(home, tool, arguments), False
    except StepwellError as error:
        text, failed = f"Error: {error}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def reply(home: Path, method: str, body: bytes) -> tuple[int, bytes]:
    """The status and the JSON that answer an HTTP request: the streamable transport, with no session."""
    if method != "POST":
        return 405, b""  # No stream of the server's own, and no session to end.
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        return 400, _encoded(None, _error(_PARSE_ERROR, "the body is not JSON"))
    if not isinstance(message, dict) or not isinstance(message.get("id"), str | int | None):
        return 400, _encoded(None, _error(_INVALID_REQUEST, "send one JSON-RPC message"))
    if "id" not in message or "method" not in message:
        return 202, b""
    params = message.get("params")
    outcome = _outcome(home, message["method"], params if isinstance(params, dict) else {})
    return 200, _encoded(message["id"], outcome)


def _outcome(home: Path, method: object, params: Mapping[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            greeting: dict[str, Any] = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": NAME, "version": VERSION},
                "instructions": INSTRUCTIONS,
            }
            return {"result": greeting}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": listing()}}
        case "tools/call":
            tool, arguments = params.get("name"), params.get("arguments") or {}
            if isinstance(tool, str) and isinstance(arguments, dict):
                return {"result": called(home, tool, arguments)}
            return _error(_INVALID_PARAMS, "a call has a name, and an object of arguments")
    return _error(_UNKNOWN_METHOD, "this server has only tools")


def _error(code: int, why: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": why}}


def _encoded(number: str | int | None, outcome: Mapping[str, Any]) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": number, **outcome}).encode()


def _recalled(home: Path, tool: str, arguments: Mapping[str, Any]) -> str:
    """The archive is opened for each call: clients start a server before the proxy has stored anything."""
    from stepwell.archive.store import FILE_NAME, Archive
    from stepwell.reading.recall import Recall
    from stepwell.settings.saved import Config

    handle = arguments.get("handle")
    if not isinstance(handle, str) or not handle:
        raise InputError("give the handle that the last checkpoint names")
    if not (home / FILE_NAME).exists():
        # Many clients start their servers without the user's environment.
        raise NotFoundError(f"{home} holds no archive; give this server the same STEPWELL_HOME as the proxy")
    with contextlib.closing(Archive(home)) as archive:
        # In a checkpoint, the handle ends a sentence.
        record, last = archive.by_handle(handle.strip(" ."))
        return Recall(record, Config(home).current(), last).answer(tool, arguments)
