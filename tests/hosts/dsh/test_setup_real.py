"""What the commands leave behind, as real DSH and real pnpm see it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from stepwell.hosts.dsh.setup import launcher
from stepwell.hosts.dsh.setup.profile import Profile
from support.dsh import Sandbox
from support.dsh_user import User, read_json, write
from support.marks import reopening
from support.model import Model

STEPWELL = [sys.executable, "-m", "stepwell", "dsh"]


@pytest.fixture
def box(tmp_path):
    with Model() as model:
        yield Sandbox(tmp_path / "用户 甲", model)


@pytest.fixture
def pnpm(box, request):
    path = os.pathsep.join([str(request.config.rootpath / "node_modules" / ".bin"), os.environ["PATH"]])
    if not (shutil.which("pnpm", path=path) and shutil.which("node", path=path)):
        pytest.skip("needs Node and pnpm: run `npm install` in the project")
    settings = {"offline": "true", "update_notifier": "false", "registry": box.model.url}
    box.env |= {"PATH": path} | {f"npm_config_{key}": value for key, value in settings.items()}


def run(box, *command):
    done = subprocess.run(
        command, env=box.environment(), cwd=box.work, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()


def dsh(box, *words):
    return run(box, launcher.bundled().executable, *words)


def plugin(folder, name, row):
    """A bundle that leaves a file named after itself in the working folder when it is loaded."""
    write(folder / "package.json", {"name": name, "version": "1.0.0", "dsh": {"bundle": {"patch": "b.yml"}}})
    write(folder / "b.yml", [{"insert": [{"id": row, "name": "./index.mjs"}]}])
    source = f"import fs from 'node:fs'; export function apply() {{ fs.writeFileSync('{name}', ''); }}"
    return write(folder / "index.mjs", source)


def test_a_profile_that_we_create_is_the_one_dsh_would(box):
    for name in ("sdk", "web"):
        ours, theirs = Profile(box.root / "ours", name), Profile(box.dsh_home, name)
        ours.create()
        dsh(box, "--profile", name, "--dump-default-config")
        for file in ("package.json", "pnpm-workspace.yaml"):
            assert (ours.folder / file).read_bytes() == (theirs.folder / file).read_bytes()


@pytest.mark.long
def test_the_tarball_installs_through_dsh_plugin_add(box, pnpm):
    tarball = run(box, *STEPWELL, "pack").strip()
    dsh(box, "plugin", "--profile", "sdk", "add", tarball)
    assert "name: dsh-stepwell" in dsh(box, "--profile", "sdk", "--dump-config")
    assert read_json(Profile(box.dsh_home, "sdk").bundle / "launch.json")["home"] == str(box.home)
    run(box, *STEPWELL, "doctor", "--profile", "sdk")
    with box.start("sdk") as running:
        session = running.session()
        assert session.run("Hello.").reason == "completed"
    box.assert_reopens(session.id, with_plugin=False)


@pytest.mark.long
def test_an_installation_survives_pnpm(box, pnpm):
    box.install("sdk")
    other = plugin(box.root / "other", "other", "other").parent
    dsh(box, "plugin", "--profile", "sdk", "add", f"file:{other}")
    assert "name: dsh-stepwell" in dsh(box, "--profile", "sdk", "--dump-config")
    box.uninstall("sdk")
    assert Profile(box.dsh_home, "sdk").bundles()[2:] == ["other"]
    dsh(box, "plugin", "--profile", "sdk", "remove", "other")
    assert "dsh-stepwell" not in dsh(box, "--profile", "sdk", "--dump-config")


@pytest.mark.long
def test_replaced_plugins_stop_loading_until_uninstall(box):
    profile = Profile(box.dsh_home, "sdk")
    profile.create()
    found = profile.read()
    found["dependencies"]["dsh-compaction-tower"] = "1.0.0"
    found["dsh"]["profile"]["bundles"].append("dsh-compaction-tower")
    write(profile.manifest, found)
    plugin(profile.package("dsh-compaction-tower"), "dsh-compaction-tower", "tower")
    plugin(profile.folder / "local", "dsh-autocompress", "autocompress")
    write(profile.patch, "\ufeff- insert:\r\n    - {id: autocompress, name: ./local/index.mjs}")

    run(box, *STEPWELL, "install", "--profile", "sdk", "--disable-replaced")
    with box.start("sdk") as running:
        session = running.session()
        session.run("Hello.")
    assert not list(box.work.iterdir())
    run(box, *STEPWELL, "uninstall", "--profile", "sdk")
    box.assert_reopens(session.id, with_plugin=False)
    assert {path.name for path in box.work.iterdir()} == {"dsh-compaction-tower", "dsh-autocompress"}


@reopening
def test_web_starts_the_bundled_dsh_in_a_home_of_its_own(box, reopens):
    # As under `uv run`, the bundled `dsh` script is on PATH. It must not pass for the user's own.
    box.env |= {"DSH_HOME": "", "PATH": sysconfig.get_path("scripts")}
    box.dsh_home = box.home / "dsh-home"
    with box.start("web", command=[*STEPWELL, "web", "--no-open"]) as running:
        assert b"dsh-stepwell" in running.get("/").body
        session = running.session()
        assert session.run("Hello.").reason == "completed"
        assert "workspace-controller" not in running.output
    assert not (box.root / ".dsh").exists()
    assert str(box.dsh_home) in run(box, *STEPWELL, "doctor")
    if reopens:
        box.env = {}
        box.assert_reopens(session.id, with_plugin=False)


def test_web_prefers_the_users_own_dsh_and_does_not_repair_it(tmp_path, monkeypatch):
    user = User(tmp_path, monkeypatch)
    user.has_dsh("0.2.1-rc.2")
    command = [*STEPWELL, "web", "--port", "0", "--patch", "a b.yml"]
    first, second = (subprocess.run(command, capture_output=True).stdout.decode() for _ in range(2))
    assert first.endswith(f"ran in {user.profile.dsh_home}: --profile web --patch a b.yml --port 0\n")
    assert ("Installed" in first, "Installed" in second) == (True, False)


def test_the_wheel_in_another_environment_is_repaired_too(tmp_path, monkeypatch):
    script = Path(shutil.which("dsh", path=sysconfig.get_path("scripts")))
    user = User(tmp_path, monkeypatch)
    shutil.copy(script, user.bin)
    monkeypatch.setenv("PATH", os.pathsep.join([str(user.bin), os.defpath]))
    assert "--patch" in launcher.own(user.profile.dsh_home).web_command(user.home)


def test_another_program_named_dsh_is_passed_over(tmp_path, monkeypatch):
    user = User(tmp_path, monkeypatch)
    user.has_dsh("Distributed Shell version 0.25.10")
    assert launcher.own(user.profile.dsh_home) is None
