"""A faulty archive under real DSH: every turn completes, the user is told, and nothing is lost."""

import subprocess
import sys

import pytest

from support.faults import ARCHIVE, assert_sound, database
from support.work import assert_reopens, checkpoints, sidecar_pids, told, workplace


def zero_a_page(home):
    with database(home) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'entries'").fetchone()
    with (home / ARCHIVE).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(bytes(4096))


def make_newer(home):
    with database(home) as db:
        db.execute("PRAGMA user_version = 999")


def doctor(box):
    command = [sys.executable, "-m", "stepwell", "dsh", "doctor", "--profile", "sdk"]
    return subprocess.run(command, env=box.environment(), capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(("spoil", "said"), [(zero_a_page, "is damaged"), (make_newer, "a newer Stepwell")])
@pytest.mark.long
def test_an_unusable_archive_is_named_and_a_new_one_is_built_from_the_log(tmp_path, spoil, said):
    with workplace(tmp_path, reuse=True) as agent:
        box = agent.box
        with box.start() as dsh:
            session = dsh.session()
            agent.run(session, "Start.", [agent.reading("osprey"), *agent.readings(7, 6500)])
        assert doctor(box).returncode == 0
        spoil(box.home)
        checked = doctor(box)
        assert checked.returncode == 1 and said in checked.stdout
        with box.start() as dsh:
            session = dsh.resume(session.id)
            agent.run(session, "Go on.", [agent.reading("puffin"), *agent.readings(11, 6500)])
            assert any(said in text for text in told(session))
        for path in list(box.home.glob(f"{ARCHIVE}*")):
            path.rename(tmp_path / path.name)
        with box.start() as dsh:
            session = dsh.resume(session.id)
            for word in ("osprey", "puffin"):
                assert agent.use(session, "search_context", query=word).startswith("m0")
        assert not box.model.refused


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process's file size")
@pytest.mark.long
def test_while_the_archive_cannot_be_written_dsh_compacts_and_the_archive_catches_up_later(tmp_path):
    import resource

    with workplace(tmp_path) as agent:
        box = agent.box
        with box.start() as dsh:
            session = dsh.session()
            agent.run(session, "Start.", agent.readings(2))
            (sidecar,) = sidecar_pids(box)
            before = resource.prlimit(sidecar, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
            agent.run(session, "Go on.", [agent.reading("puffin"), *agent.readings(30, 3000)])
            assert any("free space" in text for text in told(session))
            made = checkpoints(session.events())
            assert made and not any(text.startswith("[b0") for text in made)

            resource.prlimit(sidecar, resource.RLIMIT_FSIZE, before)
            agent.run(session, "Go on.", agent.readings(25))
            assert session.command("/stepwell")["kind"] == "success"
            assert checkpoints(session.events())[-1].startswith("[b0")
            assert agent.use(session, "search_context", query="puffin").startswith("m0")
        assert not box.model.refused
        assert_sound(box.home)
        assert_reopens(box, session.id)
