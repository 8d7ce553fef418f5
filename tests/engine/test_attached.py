"""Attachments through a whole conversation."""

import subprocess

import pytest

from stepwell.formats.attachments import files
from support import attachments as make
from support.history import SUMMARY, Talk, answer, cost, user
from support.work import prose

LEASE = make.chat_file(make.lease(3))


def asking(*parts):
    return user([{"type": "text", "text": "Read the lease."}, *parts])


@pytest.fixture
def parsings(monkeypatch):
    """Starts with no file remembered, as a new process does."""
    started, run = [], subprocess.run
    monkeypatch.setattr(files, "_remembered", files._Remembered())
    monkeypatch.setattr(
        subprocess, "run", lambda *given, **more: started.append(given) or run(*given, **more)
    )
    return started


def test_the_text_of_a_pdf_is_summarized_searched_and_read_back(tmp_path, parsings, monkeypatch):
    prompts = []
    with Talk(tmp_path, lambda prompt: prompts.append(str(prompt)) or SUMMARY, window=32_000) as talk:
        talk.send(asking(LEASE))
        while not talk.checkpoints:
            talk.call()
        assert "application/pdf" not in str(talk.request) and "Quillon Trust" in "".join(prompts)
        assert "Quillon" not in talk.checkpoints.partition("Terms:")[0]

        monkeypatch.setattr(files, "_remembered", files._Remembered())
        talk.restart()
        talk.call()
        (hit,) = talk.chat.search("Quillon")
        assert (
            hit.ref == "m00001" and hit.speaker != "user" and not talk.chat.search("Quillon", user_only=True)
        )
        assert talk.chat.search("lease.pdf")[0].ref == "m00001"
        assert "[page 2]\nThe deposit is held by Quillon Trust." in talk.original("m00001")
    assert len(parsings) == 1


def test_a_pdf_beyond_the_window_is_shown_as_its_text(tmp_path, parsings):
    with Talk(tmp_path, window=32_000) as talk:
        talk.send(asking(make.chat_file(make.lease(25))))
        assert "application/pdf" not in str(talk.request) and "Quillon Trust" in talk.text
        fed_back = [*talk.request, answer("Read."), user("Thanks.")]
        assert talk.chat.fit(fed_back) == talk.send(*fed_back[-2:]) == fed_back
        assert talk.record.originals.last_ref() == 3
    assert len(parsings) == 1


def test_a_pdf_that_is_billed_by_its_pages_does_not_make_text_look_dearer(tmp_path):
    lease = make.lease(25)
    with Talk(tmp_path, window=128_000) as talk:
        talk.send({"role": "system", "content": prose(0, 60_000)}, asking(make.chat_file(lease)))
        talk.chat.record_usage(18_000 + 25 * 1800)
        talk.send(answer("Read."), user(f"Compare it with this draft: {prose(1, 60_000)}"))
        assert talk.request == talk.history and cost(talk.request) == pytest.approx(81_000, rel=0.05)
