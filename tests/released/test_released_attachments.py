"""Conversations with attachments, stored by the release that only counted them, go on."""

import json
from pathlib import Path

import pytest
import zstandard

from stepwell.archive.store import FILE_NAME
from support.history import SUMMARY, Talk, answer, cost, user


def stored(name):
    return zstandard.decompress((Path(__file__).with_name("attachments") / f"{name}.zst").read_bytes())


@pytest.fixture
def saved(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(stored(FILE_NAME))
    return json.loads(stored("conversations.json"))


def test_the_request_is_the_same_and_the_text_is_now_summarized_and_read_back(tmp_path, saved):
    prompts = []
    with Talk(
        tmp_path, lambda prompt: prompts.append(str(prompt)) or SUMMARY, retain_recent_groups=3
    ) as talk:
        history = saved["talk"]["history"]
        assert talk.chat.fit(history) == saved["talk"]["request"] and talk.record.originals.last_ref() == 3
        assert "Quillon Trust" in talk.original("m00001") and "Lammas Day" in talk.original("m00003")
        for _ in range(14):
            history += [answer("A long answer. " * 200), user("Go on.")]
            request = talk.chat.fit(history)
            talk.well.wait()
        assert SUMMARY in str(request) and "Lammas Day" in "".join(prompts)
        assert talk.record.originals.last_ref() == len(history)


def test_a_document_that_it_left_out_still_fits(tmp_path, saved):
    assert "image left out" in str(saved["clipped"]["request"])
    with Talk(tmp_path) as talk:
        chat, history = talk.well.conversation("clipped"), saved["clipped"]["history"]
        request = chat.fit(history)
        assert cost(request) < 0.8 * 16_000 and "Signed at Thornby." in str(request)
        request = chat.fit([*saved["clipped"]["request"], answer("Read."), user("Go on.")])
        assert cost(request) < 0.8 * 16_000 and chat.search("Go on")[0].ref == "m00003"
