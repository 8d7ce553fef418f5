import socket
import sys

import pytest

from support.cli import stepwell
from support.proxy import KEY, Command, send
from support.wire.agents import Chat


@pytest.mark.parametrize(("path", "base"), [("", "/v1"), ("/api/v4", "")])
def test_it_prints_its_address_and_the_lines_to_paste_and_logs_elsewhere(home, model, path, base):
    with Command(home, model.url + path, "--window", "16k") as proxy:
        assert proxy.url.startswith("http://127.0.0.1:")
        assert send(proxy.url, f"{base}/chat/completions", Chat(proxy).body()).status == 200
        assert send(proxy.url, "/", headers={"Origin": "null"}).status == 403
        proxy.process.terminate()
        printed = proxy.process.stdout.read()
        assert proxy.process.wait() == 0 or sys.platform == "win32"
    assert model.calls[0].path == f"{path}{base}/chat/completions"
    assert f'base_url = "{proxy.url}{base}"' in printed and f"{proxy.url}/_stepwell/?token=" in printed
    assert "answered 403" in proxy.errors and "answered 403" not in printed


@pytest.mark.parametrize(
    ("upstream", "cause"),
    [
        ("localhost:8000", "must be an http or https address"),
        ("http://127.0.0.1:port", "must be an http or https address"),
        (f"http://me:{KEY}@127.0.0.1", "takes no user name, password or query"),
        (f"http://127.0.0.1/v1?key={KEY}", "takes no user name, password or query"),
    ],
)
def test_an_upstream_that_cannot_be_used(home, upstream, cause):
    error = stepwell(home, "proxy", "--upstream", upstream).error
    assert cause in error and KEY not in error


def test_a_port_that_is_taken(home, model):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(AssertionError, match="another --port"),
    ):
        Command(home, model.url, "--port", taken.getsockname()[1]).__enter__()
