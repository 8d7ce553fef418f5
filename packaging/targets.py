"""The platforms that the plugin is built for, under conda-forge's names."""

from dataclasses import dataclass

PYTHON = "3.13"
OLDEST_MACOS = "13.0"


@dataclass(frozen=True)
class Target:
    name: str
    wheels: str
    """uv's name for it."""
    os: str
    cpus: tuple[str, ...]
    """`os` and `cpus` are Node's names, by which a package manager chooses."""
    executable: str = f"bin/python{PYTHON}"
    stdlib: str = f"lib/python{PYTHON}"
    extensions: str = f"lib/python{PYTHON}/lib-dynload"
    libraries: str = "lib"
    """Where its binaries look for shared libraries."""


TARGETS = {
    target.name: target
    for target in (
        Target("linux-64", "x86_64-manylinux_2_28", "linux", ("x64",)),
        Target("osx-64", "x86_64-apple-darwin", "darwin", ("x64",)),
        Target("osx-arm64", "aarch64-apple-darwin", "darwin", ("arm64",)),
        # Windows 11 on Arm runs x64 programs.
        Target(
            "win-64", "x86_64-pc-windows-msvc", "win32", ("x64", "arm64"), "python.exe", "Lib", "DLLs", "."
        ),
    )
}
