"""The win-64 file's own Python, under Wine."""

import json
import shlex
import tarfile

import pytest

from support.dsh import wait_for
from support.dsh_user import write
from support.packaged import Release, probe
from support.tuning import authors, notices
from support.wine import drive_path
from support.work import checkpoints, rewrites, sidecar_pids, workplace

pytestmark = [pytest.mark.wine, pytest.mark.timeout(1800)]

RULE = "端口用 8150，8143 已被占用。🙂"
FACT = "网关的构建号是 zebra-7741。"
SETTINGS = {
    "triggerTokens": "15k",
    "targetTokens": "5k",
    "retainRecentGroups": 1,
    "gapMs": 0,
    "settleSeconds": 0,
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("win-64")
    with tarfile.open(Release(folder).tarball("win-64")) as archive:
        archive.extractall(folder / "用户 甲", filter="data")
    return folder / "用户 甲" / "package" / "python" / "python.exe"


def test_it_does_all_that_the_sidecar_may_ask(wine, python, tmp_path):
    def run(script, folder, model):
        wine.run(python, drive_path(script), drive_path(folder), model, PYTHONHOME="C:\\Python27")

    (tmp_path / "主 目录").mkdir()
    probe(run, tmp_path / "主 目录")


def test_its_sidecar_serves_the_real_bridge_and_is_replaced_when_it_is_killed(wine, python, tmp_path):
    """DSH's Windows build does not start under Wine, so the bridge runs in its Linux build."""
    variables = shlex.join(f"{name}={value}" for name, value in wine.variables.items())
    # Node gives its children sockets where Windows would have pipes.
    words = f"env {variables} wine {shlex.quote(str(python))}"
    script = write(tmp_path / "python", f'#!/bin/bash\nexec {words} "$@" < <(cat) > >(cat) 2> >(cat >&2)\n')
    script.chmod(0o755)
    with workplace(tmp_path / "用户 甲", "sdk", 200_000, SETTINGS) as agent:
        box = agent.box
        (launch,) = box.dsh_home.glob("profiles/sdk/node_modules/*/launch.json")
        noted = {"python": str(script), "home": drive_path(box.home)}
        write(launch, json.loads(launch.read_bytes()) | noted)
        with box.start("sdk") as dsh:
            session = dsh.session()
            calls = agent.run(session, RULE, [agent.reading(FACT), *agent.readings(10, 3000, chinese=True)])
            calls += agent.run(session, "继续。", agent.readings(4, 3000, chinese=True))
            assert rewrites(calls) and RULE in calls[-1].text and FACT not in calls[-1].text
            assert session.command("/pin 只从 main 部署")["kind"] == "success"
            idle = dsh.session()
            agent.run(idle, "Read these.", agent.readings(3, 11_000))
            assert session.command("/compact-all")["kind"] == "success" and checkpoints(idle.events())
            assert set(authors(session.events() + idle.events())) == {"stepwell"} and not notices(session)

            wine.run("taskkill", "/f", "/pid", str(sidecar_pids(box)[-1]))
            wait_for(lambda: len(sidecar_pids(box)) == 2, "the next sidecar")
            wait_for(lambda: "main" in session.command("/pins")["text"], "its answer")
            assert FACT in agent.use(session, "search_context", query="构建号")
            for words in ("doctor", "export", f"forget {idle.id} --yes"):
                answer = session.command(f"/stepwell {words}")
                assert answer["kind"] == "success", answer
            (file,) = (box.home / "exports").iterdir()
            assert "zebra-7741" in file.read_text("utf-8")
            assert idle.id not in session.command("/stepwell list")["text"]
            assert wine.is_running("python.exe")
        wait_for(lambda: not wine.is_running("python.exe"), "the sidecar to end with DSH")
    assert " ERROR " not in (box.home / "stepwell.log").read_text(encoding="utf-8")
