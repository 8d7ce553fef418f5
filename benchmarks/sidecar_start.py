"""How soon is the sidecar ready, carried and installed? `uv run benchmarks/sidecar_start.py TARBALL`

TARBALL is this machine's file from `packaging/dsh_plugin.py`. A start lasts from the spawn to the answer to
`hello`. The two take turns, each in a home of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

ROUNDS = 15


def start(python, home):
    command = [python, "-I", "-X", "utf8", "-m", "stepwell.hosts.dsh.sidecar", "--profile", home]
    greeting = {"settings": {"sweep": False}, "profile": {"name": "web", "folder": str(home)}}
    environment = {**os.environ, "STEPWELL_HOME": str(home)}
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sidecar:
        sidecar.stdin.write(json.dumps({"id": 1, "method": "hello", "params": greeting}).encode() + b"\n")
        sidecar.stdin.flush()
        answer = json.loads(sidecar.stdout.readline())
        seconds = time.perf_counter() - began
        sidecar.communicate()
    assert "result" in answer, answer
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tarball", type=Path)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(parser.parse_args().tarball) as archive:
        archive.extractall(folder, filter="data")
        package = Path(folder, "package")
        (carried,) = json.loads((package / "launch.json").read_bytes())["pythons"].values()
        pythons = {
            "installed": sys.executable,
            "carried": package / carried["folder"] / carried["executable"],
        }
        # An installed Python writes its bytecode at its first start. A carried one gets no such turn.
        start(sys.executable, Path(folder, "warming"))
        rounds = [
            {name: start(python, Path(folder, name)) for name, python in pythons.items()}
            for _ in range(ROUNDS)
        ]
    for name in pythons:
        seconds = [times[name] for times in rounds]
        print(f"{name:<10} first {seconds[0]:.2f} s, median {statistics.median(seconds):.2f} s")
    ratio = statistics.median(times["carried"] / times["installed"] for times in rounds)
    print(f"carried / installed: {ratio:.2f} (median of {ROUNDS} pairs; the goal is at most 1.2)")


if __name__ == "__main__":
    main()
