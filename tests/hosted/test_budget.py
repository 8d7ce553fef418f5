"""The bound on what the hosted tests spend, against the scripted model."""

import pytest

from support.hosted import Budget, Provider
from support.model import Model
from support.proxy import Proxy


@pytest.mark.parametrize("bounds", [{"size": 2500, "output": 1000}, {"size": 10**6, "output": 70}])
def test_no_call_goes_out_beyond_the_budget(tmp_path, monkeypatch, bounds):
    Budget(monkeypatch, **bounds)
    with Model() as model, Proxy(tmp_path, f"{model.url}/v1") as proxy:
        provider = Provider(model.url, "deepseek-mock", "chat", "a-made-up-key")
        for _ in range(2):
            assert provider.ask(proxy, ["word " * 200])[0] == "Done."
        with pytest.raises(AssertionError, match="the client got 502"):
            provider.ask(proxy, ["word " * 200])
        assert len(model.calls) == 2
