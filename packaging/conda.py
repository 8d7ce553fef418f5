"""CPython and its libraries, from conda-forge."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from targets import OLDEST_MACOS, PYTHON, Target


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    licence: str
    folder: Path
    """Its files as published. An installed copy has this machine's paths written into its binaries, which
    also breaks their signatures on macOS."""


def install_python(prefix: Path, target: Target | None, *others: str) -> list[Package]:
    """Without a target, for this machine. micromamba keeps what it downloads."""
    command = ["micromamba", "create", "--quiet", "--yes", "--no-pyc", "--prefix", str(prefix)]
    command += ["--override-channels", "--channel", "conda-forge"]
    command += ["--platform", target.name] if target else []
    variables = {"CONDA_OVERRIDE_OSX": OLDEST_MACOS, "MAMBA_ADD_PIP_AS_PYTHON_DEPENDENCY": "false"}
    subprocess.run([*command, f"python={PYTHON}", *others], env=os.environ | variables, check=True)
    records = [json.loads(path.read_bytes()) for path in sorted(prefix.glob("conda-meta/*.json"))]
    return [
        Package(record["name"], record["version"], record["license"], Path(record["extracted_package_dir"]))
        for record in records
    ]
