import os
import subprocess
import sys
from pathlib import Path

import pytest

from stepwell import Stepwell
from support.cli import chat

HEAVY = {"aiohttp", "filelock", "genai_prices", "mcp", "msgspec", "pydantic", "rich", "sqlite3", "zstandard"}


def start(home, *words, python=(), **streams):
    environment = {**os.environ, "STEPWELL_HOME": str(home), "PYTHONUNBUFFERED": ""}
    command = [sys.executable, *python, "-m", "stepwell", *words]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, encoding="utf-8", **streams)


@pytest.fixture
def home(tmp_path):
    with Stepwell(home=tmp_path, window=8000) as well:
        well.conversation("c").fit(chat("Go.", steps=60))
    return tmp_path


def test_help_imports_nothing_heavy(tmp_path):
    out, imports = start(
        tmp_path, "--help", python=["-X", "importtime"], stdout=subprocess.PIPE
    ).communicate()
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "replay" in out
    assert "typer" in imported
    assert not imported & HEAVY


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as an invalid argument")
@pytest.mark.parametrize("words", [["list"], ["export", "c"]])
def test_a_reader_that_leaves_early_causes_no_noise(home, words):
    reading, writing = os.pipe()
    os.close(reading)
    process = start(home, *words, stdout=writing)
    os.close(writing)
    assert process.communicate()[1] == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("words", [["list"], ["export", "c"]])
def test_a_full_disk_is_one_line(home, words):
    with Path("/dev/full").open("wb") as full:
        process = start(home, *words, stdout=full)
    (line,) = process.communicate()[1].splitlines()
    assert (process.returncode, line) == (1, "stepwell: No space left on device")
