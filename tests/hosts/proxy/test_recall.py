"""MCP at the proxy's own address."""

import asyncio

from mcp import Client

from support.proxy import send
from support.wire.agents import Chat, handle_in

PATH = "/_stepwell/mcp"


def test_the_official_client_reaches_each_conversation_by_its_handle(proxy, model):
    handles = {}
    for animal in ("zebra", "giraffe"):
        Chat(proxy, f"Count each {animal}.").until_commit(model)
        handles[animal] = handle_in(model.main[-1])

    async def found(mode, animal):
        async with Client(proxy.url + PATH, mode=mode) as client:
            assert all(tool.meta["anthropic/alwaysLoad"] for tool in (await client.list_tools()).tools)
            result = await client.call_tool("search_context", {"handle": handles[animal], "query": "zebra"})
            return result.content[0].text

    assert "Count each zebra" in asyncio.run(found("auto", "zebra"))
    assert "No message" in asyncio.run(found("legacy", "giraffe"))


def test_a_bad_message_gets_the_protocols_error(proxy):
    for body, status, code in [
        (b"{", 400, -32700),
        ([], 400, -32600),
        ({"id": {}, "method": "ping"}, 400, -32600),
        ({"id": 1, "method": "resources/list"}, 200, -32601),
        ({"id": 1, "method": "tools/call", "params": {"name": "decompress", "arguments": [1]}}, 200, -32602),
    ]:
        response = send(proxy.url, PATH, body)
        assert (response.status, response.json["error"]["code"]) == (status, code)
    assert send(proxy.url, PATH, {"method": "notifications/initialized"}).status == 202
    assert send(proxy.url, PATH, method="GET").status == 405
    assert send(proxy.url, PATH, {"id": 1, "method": "ping"}, {"Origin": "null"}).status == 403
