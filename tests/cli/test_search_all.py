"""`stepwell search --all`, in either store."""

import pytest

from stepwell import Stepwell
from support.cli import chat, saved, stepwell

TALKS = {
    "apart": ["Empty the bin.", "The queue is long, and one worker is stalled."],
    "exact": ["Look at the logs.", "Why is the queue stalled?", "请看会议记录。"],
    "noisy": ["Watch it.", *(f"Try {number}: queue stalled." for number in range(40))],
    "partial": ["Draw the queue."],
}


@pytest.fixture
def home(tmp_path, either_archive_if_long):
    with Stepwell(home=tmp_path, window=128_000) as well:
        for name, said in TALKS.items():
            well.conversation(name).fit(chat(*said, steps=0))
    return tmp_path


def found(home, *words):
    hits = stepwell(home, "search", "--all", "--json", *words).json
    return [(hit["conversation"], hit["exact"], hit["complete"]) for hit in hits]


def test_each_hit_names_its_conversation_and_a_busy_one_hides_no_other(home):
    assert set(found(home, "--limit", 2, "queue stalled")) == {("exact", True, True), ("noisy", True, True)}
    lines = stepwell(home, "search", "--all", "会议").out.splitlines()
    assert lines[0] == "exact | Look at the logs." and "请看会议记录。" in lines[1] and len(lines) == 2

    stepwell(home, "forget", "noisy", "--yes")
    ranked = [("exact", True, True), ("apart", False, True), ("partial", False, False)]
    assert found(home, "queue", "stalled") == ranked
    whole, some = stepwell(home, "search", "--all", "queue stalled").out.split("\n\n")
    assert "apart |" in whole and "only some of the words" in some and "partial | Draw" in some

    assert stepwell(home, "search", "--all", "zebra").out == "No message matches.\n"
    assert "--all" in stepwell(home, "search", "zebra").error


def test_a_replayed_log_is_named_by_its_file(tmp_path):
    log = saved(tmp_path / "monday.json", chat("Feed the heron.", steps=1))
    stepwell(tmp_path / "home", "replay", log, "--keep")
    (hit,) = stepwell(tmp_path / "home", "search", "--all", "--json", "heron").json
    assert hit["folder"].endswith("monday.json")
