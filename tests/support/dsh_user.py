"""Someone at a terminal who runs `stepwell dsh`, with homes of their own and no DSH on PATH."""

import contextlib
import io
import json
import sys
from dataclasses import dataclass
from unittest import mock

import pytest

from stepwell.cli import main
from stepwell.hosts.dsh.setup.profile import Profile


@dataclass(frozen=True)
class Outcome:
    status: int
    text: str


class User:
    def __init__(self, root, monkeypatch):
        self.root = root = root / "用户 甲"
        self.home, self.bin = root / "stepwell", root / "bin"
        self.profile = Profile(root / ".dsh", "web")
        self.bin.mkdir(parents=True)
        monkeypatch.delenv("DSH_HOME", raising=False)
        for name, path in {
            "HOME": root,
            "USERPROFILE": root,
            "STEPWELL_HOME": self.home,
            "PATH": self.bin,
        }.items():
            monkeypatch.setenv(name, str(path))

    def run(self, *words, types=None):
        """Run `stepwell dsh ...`. With `types`, it runs in a terminal where the user types that."""
        keyboard, screen = io.StringIO(types or ""), io.StringIO()
        keyboard.isatty = screen.isatty = lambda: types is not None
        with (
            mock.patch.multiple(sys, argv=["stepwell", "dsh", *map(str, words)], stdin=keyboard),
            contextlib.redirect_stdout(screen),
            contextlib.redirect_stderr(screen),
            pytest.raises(SystemExit) as end,
        ):
            main()
        return Outcome(end.value.code, screen.getvalue())

    def has_dsh(self, version):
        """Put a stand-in on PATH that answers --version, and otherwise prints its home and arguments."""
        if sys.platform == "win32":
            pytest.skip("the stand-in is a shell script")
        script = f'#!/bin/sh\n[ "$1" = --version ] && echo "{version}" || echo "ran in $DSH_HOME: $*"\n'
        write(self.bin / "dsh", script).chmod(0o755)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())
    return path


def read_json(path):
    return json.loads(path.read_bytes())


def snapshot(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
