"""What only an archive on a server has."""

import contextlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stepwell import Stepwell, StepwellError
from stepwell.archive.postgres.migrations import MIGRATIONS
from stepwell.archive.store import FILE_NAME, Archive
from support.cli import chat, saved, stepwell
from support.faults import WINDOW, exported, history, mark
from support.history import answer, user
from support.postgres import PASSWORD, shared_server, sql


def test_workers_that_start_together_migrate_once(tmp_path, postgres):
    def start(number):
        with Stepwell(home=tmp_path / str(number), window=WINDOW) as well:
            well.conversation("same").fit([user("Hello.")])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    assert sql(postgres, "SELECT version FROM format") == [(len(MIGRATIONS),)]
    assert exported(tmp_path, "same") == [user("Hello.")]
    assert not list(tmp_path.rglob(FILE_NAME))


def test_a_later_migration_waits_for_writers_and_stops_older_workers(tmp_path, postgres, monkeypatch, caplog):
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        request = well.conversation("talk").fit(history(0, 3))
        with monkeypatch.context() as newer:
            later = [*MIGRATIONS, "CREATE TABLE later (id int)"]
            newer.setattr("stepwell.archive.postgres.database.MIGRATIONS", later)
            with ThreadPoolExecutor() as pool:
                list(pool.map(lambda _: Archive(tmp_path).close(), range(4)))
        assert well.conversation("talk").fit(history(0, 5))[: len(request)] == request
    assert (
        "from a newer Stepwell" in caplog.text and "from a newer Stepwell" in stepwell(tmp_path, "list").error
    )
    assert sql(postgres, "SELECT count(*) FROM entries") == [(len(request),)]


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("postgresql://owner:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://owner@127.0.0.1:{port}/postgres?password=hunter2", "password authentication failed"),
        ("postgresql://owner:{password}@127.0.0.1:{port}/absent", '"absent" does not exist'),
        ("postgresql://owner:a@hunter2@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://owner:hunter2/x@127.0.0.1:{port}/postgres", "%2F"),
        ("postgresql://owner:hunter2%zz@127.0.0.1:{port}/postgres", "%25"),
        ("postgresql://owner@127.0.0.1:{port}/postgres&password=hunter2", "must read"),
        ("postgresql://owner@127.0.0.1:{port}/postgres;Password=hunter2", "must read"),
        ("postgresql://127.0.0.1:{port}?password=hunter2@127.0.0.1:{port}", "must read"),
        ("mysql://owner:hunter2@127.0.0.1:{port}/postgres", "must read postgresql://"),
    ],
)
def test_an_address_that_fails_is_explained_without_its_password(tmp_path, monkeypatch, caplog, url, said):
    caplog.set_level("DEBUG")
    url = url.format(port=shared_server().port, password=PASSWORD)
    with pytest.raises(StepwellError, match=said) as raised:
        Stepwell(home=tmp_path, window=WINDOW, archive=url)
    monkeypatch.setenv("STEPWELL_ARCHIVE", url)
    shown = repr((raised.value, raised.value.__cause__)) + stepwell(tmp_path, "list").error + caplog.text
    assert "hunter2" not in shown and PASSWORD not in shown


def test_a_database_that_cannot_hold_chinese_is_refused(tmp_path):
    url = shared_server().database("ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StepwellError, match="LATIN1; create one with UTF8"):
        Stepwell(home=tmp_path, window=WINDOW, archive=url)


def test_a_role_that_owns_nothing_but_the_schema_is_enough(tmp_path):
    url = shared_server().database()
    sql(url, "CREATE ROLE modest LOGIN PASSWORD 'modest'; CREATE SCHEMA stepwell AUTHORIZATION modest")
    with Stepwell(
        home=tmp_path, window=WINDOW, archive=url.replace(f"owner:{PASSWORD}", "modest:modest")
    ) as well:
        well.conversation("talk").fit(history(0, 3))
        assert well.conversation("talk").search(mark(2))


def test_text_that_the_server_would_refuse_is_kept_or_named(tmp_path, postgres):
    odd = [user("a NUL \0, a half \ud83d, it's \\ ? $1 %s and " + "x" * 5000), answer("ok")]
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        chat = well.conversation("it's; ? $1")
        assert chat.fit(odd) == odd == exported(tmp_path, "it's")
        assert [hit.index for hit in chat.search("half \0 ' & | ! :* <->")] == [0]
        with pytest.raises(StepwellError, match=r"cannot take this id.*NUL"):
            well.conversation("a\0b").fit(odd)
        assert chat.fit(odd) == odd


def test_a_phrase_is_found_past_the_places_that_the_server_keeps_of_one_word(tmp_path, postgres):
    texts = ["test passed " * 700 + "test failed", "failed test"]
    with Stepwell(home=tmp_path, window=WINDOW) as well:
        well.conversation("talk").fit([user(texts[0]), answer(texts[1])])
        assert [hit.index for hit in well.conversation("talk").search('"test failed"')] == [0]


def test_a_replay_leaves_the_server_alone(tmp_path, postgres):
    log = saved(tmp_path / "log.json", chat(*(f"Step {number}." for number in range(14)), steps=3))
    assert stepwell(tmp_path, "replay", log, "--window", "8k").code == 0
    assert sql(postgres, "SELECT to_regnamespace('stepwell')") == [(None,)]


FORKING = """
import os, sys
from stepwell import Stepwell
well = Stepwell(window=16_000)
def talk(name):
    for count in range(1, 20):
        well.conversation(name).fit([{"role": "user", "content": f"{name} {n}"} for n in range(count)])
talk("before")
child = os.fork()
talk("parent" if child else "child")
if child:
    assert not os.waitpid(child, 0)[1]
    talk("after")
well.close()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_a_forked_child_has_connections_of_its_own(tmp_path, postgres):
    env = {**os.environ, "STEPWELL_HOME": str(tmp_path)}
    ran = subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING], env=env, capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")
    with contextlib.closing(Archive(tmp_path)) as archive:
        found = {listed.name: listed.entries for listed in archive.listing()}
    assert found == dict.fromkeys(("before", "parent", "child", "after"), 19)


@pytest.mark.long
def test_a_forgotten_word_stays_in_the_servers_files_until_they_are_rewritten(tmp_path, postgres):
    """As docs/team.md says."""

    def in_files():
        sql(postgres, "CHECKPOINT")
        files = """SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class
                   WHERE pg_relation_filepath(oid) LIKE 'base/%'"""
        return any(b"quokka" in content for (content,) in sql(postgres, files))

    with Stepwell(home=tmp_path, window=WINDOW) as well:
        well.conversation("talk").fit([user("The quokka is a secret.")])
    sql(postgres, "VACUUM ANALYZE")
    assert stepwell(tmp_path, "forget", "talk").code == 0
    sql(postgres, "VACUUM")
    assert in_files()
    sql(postgres, "VACUUM FULL")
    assert not in_files()
