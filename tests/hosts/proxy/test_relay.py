"""Everything but the history passes unchanged, and what must not pass is refused."""

import contextlib
import gzip
import json
import socket
import zlib

import pytest
import zstandard

from stepwell.hosts.proxy.intake import MOST_BYTES
from support.model import Model, Reply
from support.proxy import KEY, Command, Proxy, connect, send, until
from support.wire.agents import AGENTS, Chat, Messages


def opened(agent):
    connection = connect(agent.proxy.url)
    connection.request("POST", agent.path, json.dumps(agent.body()))
    return contextlib.closing(connection)


def test_the_path_and_query_are_appended_and_headers_pass_both_ways(home, model):
    model.script = lambda call: Reply("Done.", headers={"x-codex-turn-state": "7", "keep-alive": "timeout=5"})
    headers = {"anthropic-beta": "one,two", "x-api-key": KEY, "Connection": "x-hop", "x-hop": "1"}
    with Proxy(home, f"{model.url}/anthropic/") as proxy:
        response = send(proxy.url, "/v1/messages?beta=true&a=%2F", Messages(proxy).body(), headers)
    (call,) = model.calls
    assert call.path == "/anthropic/v1/messages?beta=true&a=%2F"
    assert call.headers == {
        "host": model.url.removeprefix("http://"),
        "accept-encoding": "identity",
        "content-type": "application/json",
        "content-length": str(len(call.raw)),
        "anthropic-beta": "one,two",
        "x-api-key": KEY,
    }
    assert response.headers["x-codex-turn-state"] == "7" and "keep-alive" not in response.headers


@pytest.mark.parametrize("status", [400, 401, 429, 529])
def test_errors_are_relayed_and_not_retried(proxy, model, status):
    model.script = lambda call: Reply("Not now.", status=status, headers={"retry-after": "3"})
    relayed, direct = (send(url, Messages.path, Messages(proxy).body()) for url in (proxy.url, model.url))
    assert (relayed.status, relayed.body, relayed.headers["retry-after"]) == (status, direct.body, "3")
    assert len(model.calls) == 2


@pytest.mark.parametrize(("method", "path"), [("GET", "/v1/models"), ("HEAD", "/"), ("POST", "/v1/files")])
def test_other_paths_are_the_upstreams_to_answer(proxy, model, method, path):
    relayed, direct = (send(url, path, method=method) for url in (proxy.url, model.url))
    assert (relayed.status, relayed.body) == (direct.status, direct.body)
    assert relayed.headers["server"] == direct.headers["server"]


def test_one_request_without_a_body_after_another(home, model):
    """aiohttp shares one empty body among all requests, and its `iter_chunks` ends only the first time."""
    with Command(home, model.url) as proxy:
        assert [send(proxy.url, "/v1/files").status for _ in range(3)] == [404] * 3


@pytest.mark.parametrize("kind", AGENTS)
def test_a_stream_is_relayed_as_it_arrives(proxy, model, kind):
    model.script = lambda call: Reply("Done.", stall=True)
    with opened(kind(proxy, stream=True)) as connection:
        response = connection.getresponse()
        first = response.read1()
        assert first.endswith(b"\n\n") and b"Done." not in first
        model.release()
        assert b"Done." in response.read()


@pytest.mark.parametrize("held", ["hang", "stall"])
def test_a_client_that_leaves_cancels_the_upstream_call(proxy, model, held):
    model.script = lambda call: Reply("Done.", **{held: True})
    with opened(Chat(proxy, stream=True)) as connection:
        until(lambda: model.calls)
        if held == "stall":
            connection.getresponse().close()
    until(lambda: model.calls[0].left)
    proxy.settle()


def test_a_reply_that_breaks_off_does_not_look_whole(proxy, model):
    model.script = lambda call: Reply("Done.", cut=True)
    with pytest.raises(Exception, match="IncompleteRead"):
        Chat(proxy, stream=True).post()


def test_a_redirect_is_relayed_and_never_followed(proxy, model):
    with Model() as elsewhere:
        location = elsewhere.url + Chat.path
        model.script = lambda call: Reply("Moved.", status=307, headers={"location": location})
        response = Chat(proxy).post()
    assert (response.status, response.headers["location"]) == (307, location) and not elsewhere.calls


def test_a_request_that_names_another_server_goes_to_the_upstream_all_the_same(proxy, model):
    with Model() as elsewhere:
        for start in (elsewhere.url, elsewhere.url.removeprefix("http:")):
            assert send(proxy.url, start + Chat.path, Chat(proxy).body()).status == 200
    assert len(model.calls) == 2 and not elsewhere.calls


def test_an_upstream_that_is_down(home, caplog):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with Proxy(home, address) as proxy:
            response = Messages(proxy).post(f"?key={KEY}")
    assert response.status == 502 and f"{address} gave no answer" in response.json["error"]["message"]
    assert KEY not in caplog.text + response.body.decode()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Host": "[broken"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({"Connection": "Upgrade", "Upgrade": "websocket"}, 426),
        ({"Host": "localhost:8437"}, 200),
    ],
)
def test_who_is_let_in(proxy, model, headers, status):
    method, body = ("GET", None) if status == 426 else ("POST", Chat(proxy).body())
    assert send(proxy.url, Chat.path, body, headers, method).status == status
    assert len(model.calls) == (status == 200)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_body_that_is_too_large_is_refused_before_it_is_sent(proxy, model, kind):
    response = send(proxy.url, kind.path, b"{", {"Content-Length": str(MOST_BYTES + 1)})
    error = response.json["error"]
    assert response.status == 413 and "256 MB" in error["message"] and not model.calls
    assert error["type" if kind is Messages else "code"] == "request_too_large"


@pytest.mark.parametrize("encoding", ["gzip", "zstd", "deflate"])
def test_the_limit_holds_after_decoding(proxy, model, monkeypatch, encoding):
    monkeypatch.setattr("stepwell.hosts.proxy.intake.MOST_BYTES", 2**21)
    pack = {"gzip": gzip.compress, "zstd": zstandard.compress, "deflate": zlib.compress}[encoding]
    assert send(proxy.url, Chat.path, pack(bytes(2**23)), {"Content-Encoding": encoding}).status == 413
    assert not model.calls


def test_the_limit_holds_for_a_body_of_unstated_length(proxy, monkeypatch):
    monkeypatch.setattr("stepwell.hosts.proxy.intake.MOST_BYTES", 1000)
    with contextlib.closing(connect(proxy.url)) as connection:
        connection.request("POST", Chat.path, iter([bytes(600), bytes(600)]))
        assert connection.getresponse().status == 413
