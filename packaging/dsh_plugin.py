"""Build the DSH plugin that carries its own Python: one file for each platform, and the npm packages."""

import argparse
import gzip
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

import runtime
from stepwell._version import VERSION
from stepwell.hosts.dsh.setup.bundle import LAUNCH, bridge_files
from stepwell.hosts.dsh.setup.profile import PACKAGE
from targets import TARGETS, Target


def build(target: Target, output: Path) -> Path:
    """Lay out the platform's npm package, and pack its Python with the bridge. Returns that file."""
    package = _emptied(output / "npm" / _package_of(target))
    tarball = output / f"{PACKAGE}-{VERSION}-{target.name}.tgz"
    with tempfile.TemporaryDirectory() as scratch:
        runtime.build(target, package / "python", Path(scratch))
        # Its manifest names no platform. So on a wrong one it installs, and can say which file to get.
        bridge = _write(Path(scratch, "bridge"), _bridge({target: "."}))
        _pack({"package": bridge, "package/python": package / "python"}, tarball)
    manifest = {
        "name": package.name,
        "version": VERSION,
        "description": f"The Python that {PACKAGE} runs on {target.name}.",
        "license": "SEE LICENSE IN python/licenses/CONTENTS.txt",
        "os": [target.os],
        "cpu": target.cpus,
    }
    _write(package, {"package.json": _json(manifest), "LICENSE": (runtime.ROOT / "LICENSE").read_bytes()})
    return tarball


def lay_out_npm(output: Path) -> None:
    """The small package, which depends on whichever platform's fits, and a workspace that holds them all."""
    packages = {_package_of(target): target for target in TARGETS.values()}
    files = _bridge({target: name for name, target in packages.items()})
    optional = {"optionalDependencies": dict.fromkeys(packages, VERSION)}
    files["package.json"] = _json(json.loads(files["package.json"]) | optional)
    _write(_emptied(output / "npm" / PACKAGE), files)
    # The small one comes last, so that nobody can install it before its Python is there.
    _write(output / "npm", {"package.json": _json({"private": True, "workspaces": [*packages, PACKAGE]})})


def _package_of(target: Target) -> str:
    return f"{PACKAGE}-{target.name}"


def _bridge(packages: Mapping[Target, str]) -> dict[str, bytes]:
    """`packages` tells which holds each platform's Python, as `require` would name it."""
    pythons = {
        target.name: {"folder": f"{package}/python", "executable": target.executable}
        for target, package in packages.items()
    }
    files = bridge_files()
    return files | {
        "package.json": _json(json.loads(files["package.json"]) | {"version": VERSION}),
        LAUNCH: _json({"version": VERSION, "pythons": pythons}),
        "LICENSE": (runtime.ROOT / "LICENSE").read_bytes(),
    }


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    return folder


def _write(folder: Path, files: Mapping[str, bytes]) -> Path:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def _pack(folders: Mapping[str, Path], tarball: Path) -> None:
    """With no owner and no time in it, so that it tells nothing of who built it."""
    draft = tarball.with_suffix(".part")
    with (
        draft.open("wb") as file,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for place, folder in folders.items():
            for path in sorted(filter(Path.is_file, folder.rglob("*"))):
                member = tarfile.TarInfo(f"{place}/{path.relative_to(folder).as_posix()}")
                member.size, member.mode = path.stat().st_size, 0o755 if path.parent.name == "bin" else 0o644
                with path.open("rb") as content:
                    archive.addfile(member, content)
    draft.replace(tarball)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", required=True, nargs="+", choices=TARGETS)
    parser.add_argument("--output", required=True, type=Path, metavar="DIR")
    arguments = parser.parse_args()
    output = arguments.output.absolute()
    try:
        for name in arguments.platform:
            tarball = build(TARGETS[name], output)
            print(f"{tarball}  {tarball.stat().st_size / 1e6:.1f} MB")
        lay_out_npm(output)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The build failed: {error}")


if __name__ == "__main__":
    main()
