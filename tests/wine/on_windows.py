"""What only Windows does to files and pipes. test_suite.py runs this with Windows' Python."""

import _winapi
import contextlib
import json
import locale
import os
import subprocess
import sys
import threading

import pytest

from stepwell import Stepwell
from stepwell.hosts.dsh.setup import bundle
from stepwell.hosts.dsh.setup.files import SetupError
from stepwell.settings.saved import Config
from support.cli import EXAMPLE
from support.dsh_user import snapshot, write

TEXT = "麒麟 🙂 Straße\r\nnext"


@pytest.fixture
def home(tmp_path):
    return tmp_path / "用户 甲 #1 100%"


@contextlib.contextmanager
def held_alone(path):
    """As a virus scanner or an editor holds a file that has just changed."""
    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, 0, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def stepwell(home, *words):
    command = [sys.executable, "-m", "stepwell", *words]
    done = subprocess.run(command, env={**os.environ, "STEPWELL_HOME": str(home)}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode("gbk")
    return done.stdout


def test_this_is_a_chinese_windows():
    assert (sys.platform, locale.getencoding()) == ("win32", "cp936")


def test_settings_that_were_locked_for_a_moment_are_read_afterwards(home):
    config = Config(home)
    config.current()
    Config(home).set({"retainRecentGroups": 3}, "test")
    with held_alone(config.path):
        assert config.fault
    assert (config.current().retain_recent_groups, config.fault) == (3, "")


def test_settings_are_saved_while_another_program_reads_them(home):
    config = Config(home)
    config.set({"retainRecentGroups": 3}, "test")
    threading.Timer(0.1, config.path.open("rb").close).start()
    assert config.set({"retainRecentGroups": 4}, "test").retain_recent_groups == 4
    assert not list(home.glob(".config.json.*"))


def test_a_plugin_whose_files_are_in_use_is_left_whole(home):
    for name in ("a.js", "python/python.exe", "z.js"):
        write(home / "plugin" / name, "old")
    before = snapshot(home / "plugin")
    with held_alone(home / "plugin" / "python" / "python.exe"), contextlib.suppress(SetupError):
        bundle.copy({"a.js": b"new"}, home / "plugin")
    assert snapshot(home / "plugin") in (before, {next(iter(sorted(before))): b"new"})


def test_text_that_gbk_lacks_passes_through_pipes(home):
    with Stepwell(home=home, window=16_000) as well:
        well.conversation("对话").fit([{"role": "user", "content": TEXT}])
        assert "麒麟" in stepwell(home, "search", "对话", "麒麟").decode("gbk")
        assert TEXT in stepwell(home, "decompress", "对话", "m00001").decode()
        assert json.dumps(TEXT)[1:-1] in json.dumps(
            json.loads(stepwell(home, "export", "对话").splitlines()[1])
        )
    home.rename(home.with_name("moved"))  # Windows would refuse if a file in it were still open.


def test_a_replay_writes_its_report_and_removes_its_scratch_archive(home, tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    for name in ("TMP", "TEMP"):
        monkeypatch.setenv(name, str(scratch))
    report = tmp_path / "报告.html"
    assert json.loads(stepwell(home, "replay", EXAMPLE, "--json", "--report", report))["commits"]
    assert "<svg" in report.read_text(encoding="utf-8") and not list(scratch.iterdir())
