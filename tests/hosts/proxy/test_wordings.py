"""An overflow in words that no table lists."""

from support.model import Reply
from support.proxy import Proxy
from support.wire.agents import Chat, script


def test_the_proxy_recovers_from_a_wording_that_nobody_listed(home, model):
    def small(call):
        too_long = call.tokens > 6000 and not call.summary
        refusal = Reply("That conversation is more than we can fit in 6000 tokens", status=400)
        return refusal if too_long else script(call)

    with Proxy(home, model.url, window=200_000) as proxy:
        agent = Chat(proxy).work(15)
        model.script = small
        assert agent.post().status == 200
    assert model.main[-2].tokens > 6000 > model.main[-1].tokens
