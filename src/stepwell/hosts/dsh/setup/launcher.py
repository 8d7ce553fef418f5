"""Finding a DSH to run: the user's own, or the one that comes with the `dsh` extra."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from stepwell.hosts.dsh.setup.files import SetupError, write_text

OLDEST = (0, 2, 1)

# In this one build the web page does not load: a row needs a package that the executable holds in a place
# where the row does not look, and another row cannot be imported at all.
_BROKEN_BUILD = "0.2.1rc2"
_REPAIR = """\
- id: office-to-pdf
  disabled: true
- id: workspace-controller
  disabled: !!js |
    (() => {
      const wanted = '@deepseek-ai/dsh-host-directory-picker';
      const root = process.platform === 'win32' ? 'file:///C:/snapshot' : 'file:///snapshot';
      const parentURL = `${root}/node/node_modules/@deepseek-ai/dsh/node_modules/${wanted}-browse/package.json`;
      globalThis.stepwellWebRepair ??= process.getBuiltinModule('node:module').registerHooks({
        resolve(specifier, context, next) {
          return next(specifier, specifier === wanted ? { ...context, parentURL } : context);
        },
      });
      return false;
    })()
"""


@dataclass(frozen=True)
class Launcher:
    executable: str
    build: str | None = None
    """The version of the wheel, if this is the bundled DSH."""

    def check_version(self, dsh_home: Path) -> str:
        """Ask DSH for its version, and refuse one that lacks what the bridge needs."""
        try:
            answer = subprocess.run(
                [self.executable, "--version"],
                env={**os.environ, "DSH_HOME": str(dsh_home)},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=60,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SetupError(f"{self.executable} does not run: {error}. Install DSH again.") from None
        found = re.search(r"(\d+)\.(\d+)\.(\d+)\S*", answer.stdout)
        if answer.returncode or not found:
            raise SetupError(
                f"`{self.executable} --version` gave no version of DeepSeek Harness. "
                "Install DSH again, or put its folder first on PATH."
            )
        if tuple(map(int, found.groups())) < OLDEST:
            oldest = ".".join(map(str, OLDEST))
            raise SetupError(
                f"DSH {found[0]} ({self.executable}) is too old. Upgrade it to {oldest} or later."
            )
        return found[0]

    def web_command(self, folder: Path) -> list[str]:
        """The command that starts the web page. A repair, if this build needs one, is written to `folder`."""
        command = [self.executable, "--profile", "web"]
        if self.build != _BROKEN_BUILD:
            return command
        repair = folder / "web-repair.yml"
        write_text(repair, _REPAIR)
        return [*command, "--patch", str(repair)]


def own() -> Launcher | None:
    """The `dsh` on PATH. The one beside this Python only starts the bundled DSH, so it does not count."""
    ours = Path(sysconfig.get_path("scripts")).resolve()
    for folder in filter(None, os.get_exec_path()):
        found = shutil.which("dsh", path=folder)
        if found and not (Path(found).resolve().parent == ours and bundled()):
            return Launcher(found)
    return None


def bundled() -> Launcher | None:
    try:
        from deepseek_harness_runtime import bundled_runtime_path  # type: ignore[import-untyped]

        return Launcher(str(bundled_runtime_path()), metadata.version("deepseek-harness-runtime-bin"))
    except (ImportError, FileNotFoundError):
        return None
