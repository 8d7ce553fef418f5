"""Several processes on one home."""

import contextlib
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell import Stepwell, StepwellError
from support.cli import stepwell
from support.faults import (
    ARCHIVE,
    WINDOW,
    assert_accounted_for,
    assert_sound,
    exported,
    held_by_another,
    history,
    mark,
    writer,
)
from support.history import user


@pytest.mark.long
def test_processes_that_start_together_each_keep_their_own_conversation(tmp_path):
    # Two hold the same messages, which are stored once.
    seeds, turns = {"first": 1, "twin": 1, "other": 2}, 60
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        processes = {name: stack.enter_context(writer(tmp_path, seeds[name], turns, name)) for name in seeds}
        outputs = {name: pool.submit(process.communicate) for name, process in processes.items()}
        for round in range(3):
            # Forgetting rewrites the whole file under them, and must spare the originals that they share.
            with Stepwell(home=tmp_path, window=WINDOW) as well:
                well.conversation("brief").fit(history(1, 15 * (round + 1)))
            assert stepwell(tmp_path, "forget", "brief").code == 0
    for name, seed in seeds.items():
        printed, complaints = outputs[name].result()
        assert not complaints and exported(tmp_path, name) == history(seed, turns)
        assert_accounted_for(json.loads(printed.splitlines()[-1]), *[history(seed, turns)] * 2)
        assert len(stepwell(tmp_path, "search", name, mark(7), "--json").json) == 1
    assert_sound(tmp_path)


def test_a_worker_that_keeps_a_conversation_delays_compaction_and_loses_nothing(tmp_path, caplog):
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        chat, start, full = well.conversation("talk"), history(0, 78), history(0, 80)
        request = chat.fit(start)
        with held_by_another(tmp_path, "talk"):
            assert chat.fit(full) == request + full[len(start) :] and "another worker" in caplog.text
            with pytest.raises(StepwellError, match="another worker is writing the conversation talk"):
                chat.pin("Mine.")
            assert mark(3) in chat.decompress(chat.search(mark(3))[0].ref)
        assert_accounted_for(chat.fit(full), full, exported(tmp_path))


def test_a_backup_taken_beside_a_writer_is_a_home_of_its_own(tmp_path):
    home, backup = tmp_path / "用户 #1 100%41", tmp_path / "backup"
    backup.mkdir()
    with writer(home, 0, 10**6) as process:
        try:
            process.stdin.close()
            request = [json.loads(process.stdout.readline()) for _ in range(40)][-1]
            with (
                contextlib.closing(sqlite3.connect(home / ARCHIVE)) as db,
                contextlib.closing(sqlite3.connect(backup / ARCHIVE)) as copy,
            ):
                db.backup(copy)
            assert stepwell(home, "list").code == 0
        finally:
            process.kill()
    full = history(0, 40)
    with Stepwell(home=backup, window=WINDOW) as well:
        assert_accounted_for(well.conversation("talk").fit(request), full, full)
        assert (backup / f"{ARCHIVE}-wal").exists(), "readers and a writer can still share it"
    assert exported(backup) == full


def test_a_process_that_stalls_in_a_write_delays_compaction_and_loses_nothing(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("stepwell.archive.sqlite.database._BUSY_SECONDS", 0.1)
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        chat, start, full = well.conversation("talk"), history(0, 40), history(0, 45)
        request = chat.fit(start)
        with contextlib.closing(sqlite3.connect(tmp_path / ARCHIVE)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert chat.fit(full) == request + full[len(start) :]
            assert "is held by another process" in caplog.text and exported(tmp_path) == start
        assert_accounted_for(chat.fit(full), full, exported(tmp_path))
    assert exported(tmp_path) == full


def test_forgetting_leaves_no_text_on_the_disk_while_another_process_has_the_home_open(tmp_path):
    def on_disk():
        return any(b"quokka" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    with Stepwell(home=tmp_path, window=WINDOW) as well:
        well.conversation("secret").fit([user("quokka"), *history(1, 40)])
    with writer(tmp_path, 0, 10**6) as process:
        try:
            process.stdin.close()
            process.stdout.readline()
            assert on_disk()
            assert stepwell(tmp_path, "forget", "secret").code == 0
            assert not on_disk()
        finally:
            process.kill()


def test_forgetting_says_when_a_reader_keeps_the_old_pages_alive(tmp_path, monkeypatch):
    monkeypatch.setattr("stepwell.archive.sqlite.database._BUSY_SECONDS", 0.1)
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        well.conversation("secret").fit([user("quokka")])
    with contextlib.closing(sqlite3.connect(tmp_path / ARCHIVE)) as reader:
        reader.executescript("BEGIN; SELECT * FROM messages")
        assert "its text may stay in the file" in stepwell(tmp_path, "forget", "secret").error
