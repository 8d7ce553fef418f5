"""A DSH profile: where its files are, and what they say."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwell.hosts.dsh.setup import manifest
from stepwell.hosts.dsh.setup.files import SetupError, read_text, write_text

PACKAGE = "dsh-stepwell"
ROW = "stepwell"
BUNDLES = ("dsh", "profile", "bundles")


def default_dsh_home() -> Path:
    return Path(os.environ.get("DSH_HOME", "").strip() or "~/.dsh").expanduser().absolute()


@dataclass(frozen=True)
class Profile:
    dsh_home: Path
    name: str

    def __post_init__(self) -> None:
        if self.name in ("", ".", "..", "node_modules") or {"/", "\\", ":"} & set(self.name):
            raise SetupError(f"{self.name!r} is not a profile's name. Give one such as web or sdk.")

    @property
    def is_desktop(self) -> bool:
        return self.name.lower() == "desktop"

    @property
    def folder(self) -> Path:
        return self.dsh_home / "profiles" / self.name

    @property
    def manifest(self) -> Path:
        return self.folder / "package.json"

    @property
    def patch(self) -> Path:
        return self.folder / "cordis.patch.yml"

    @property
    def bundle(self) -> Path:
        return self.package(PACKAGE)

    def package(self, name: str) -> Path:
        return self.folder / "node_modules" / name

    def command(self, verb: str) -> str:
        """The command of ours that a user would type for this profile."""
        profile = "" if self.name == "web" else f" --profile {self.name}"
        home = "" if self.dsh_home == default_dsh_home() else f' --dsh-home "{self.dsh_home}"'
        return f"stepwell dsh {verb}{profile}{home}"

    def read(self) -> dict[str, Any]:
        """The manifest, checked for the parts that we edit."""
        try:
            found: dict[str, Any] = manifest.parse(read_text(self.manifest))
            bundles, dependencies = found["dsh"]["profile"]["bundles"], found.get("dependencies", {})
        except ValueError as error:
            raise SetupError(f"{self.manifest} is not valid JSON: {error}. Correct it first.") from None
        except (KeyError, TypeError):
            bundles = dependencies = None
        if not isinstance(bundles, list) or not isinstance(dependencies, dict):
            raise SetupError(
                f"{self.manifest} is not a DSH profile: dsh.profile.bundles must be a list, "
                "and dependencies an object."
            )
        return found

    def bundles(self) -> list[str]:
        """The bundles that are switched on."""
        return [name for name in self.read()["dsh"]["profile"]["bundles"] if isinstance(name, str)]

    def create(self) -> None:
        """Make a missing profile, as DSH would at its first start."""
        if self.name not in ("sdk", "web"):
            raise SetupError(
                f"There is no profile {self.name!r} in {self.dsh_home}. "
                f"Start `dsh --profile {self.name}` once, or choose web or sdk."
            )
        bundles = ["@deepseek-ai/dsh-base", f"@deepseek-ai/dsh-{self.name}-app"]
        package = {"name": f"dsh-profile-{self.name}", "private": True, "dependencies": {}}
        workspace = "packages:\n  - .\n\nnodeLinker: hoisted\nautoInstallPeers: false\n"
        for path, text in (
            (self.patch, "[]\n"),
            (self.folder / "pnpm-workspace.yaml", workspace),
            (
                self.manifest,
                json.dumps({**package, "dsh": {"profile": {"bundles": bundles}}}, indent=2) + "\n",
            ),
        ):
            if not path.exists():
                write_text(path, text)
