"""The page under the proxy's prefix, in real Chromium."""

from playwright.sync_api import expect

from support.browser import rows
from support.model import Model, Reply
from support.proxy import Proxy, send
from support.towers import SUMMARY
from support.work import prose


def test_distill_and_commit_shorten_the_next_request(tmp_path, page):
    messages = []

    def turn():
        messages.append({"role": "user", "content": f"Go on with part{len(messages)}."})
        answer = send(proxy.url, "/v1/chat/completions", {"model": "any", "messages": messages})
        messages.append(answer.json["choices"][0]["message"])
        proxy.settle()
        return model.main[-1]

    with (
        Model(lambda call: Reply(SUMMARY if call.summary else prose(call.tokens, 3000))) as model,
        Proxy(tmp_path, model.url, auto=False, retainRecentGroups=2) as proxy,
    ):
        long = [turn() for _ in range(7)][-1]
        page.goto(proxy.running.panel)
        page.get_by_role("button", name="Distill now").click()
        expect(rows(page, "ready").first).to_be_visible()
        proxy.settle()
        page.get_by_role("button", name="Commit now").click()
        expect(rows(page, "in context").first).to_be_visible()
        short = turn()
    assert SUMMARY in short.text and short.tokens < long.tokens
