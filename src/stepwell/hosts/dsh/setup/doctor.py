"""Checks of an installation. Each fault comes with its fix."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from stepwell._version import VERSION
from stepwell.hosts.dsh.setup import bundle, launcher, patches, replaced, versions
from stepwell.hosts.dsh.setup.files import SetupError, read_object, read_text
from stepwell.hosts.dsh.setup.profile import PACKAGE, ROW, Profile
from stepwell.settings.home import LOG_NAME
from stepwell.settings.saved import Config


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "fault"]
    text: str

    def __str__(self) -> str:
        return f"{self.level:<8} {self.text}"


def examine(profile: Profile) -> Iterator[Finding]:
    yield _dsh(profile)
    try:
        python, home = installed(profile)
    except SetupError as error:
        yield Finding("fault", str(error))
    else:
        yield Finding("ok", f"Stepwell {VERSION} is installed in {profile.folder}.")
        yield _sidecar(profile, python, home)
        if home.is_dir() and (fault := Config(home).fault):
            yield Finding("fault", fault)
    if profile.manifest.exists():
        yield from obstacles(profile)


def installed(profile: Profile) -> tuple[Path, Path]:
    """The interpreter and home of a whole, current installation. Anything less raises, with the fix."""
    listed = profile.manifest.exists() and PACKAGE in profile.bundles()
    if not profile.bundle.exists():
        raise SetupError(f"Stepwell is not installed in {profile.folder}. {_reinstall(profile)}")
    if not listed:
        raise SetupError(f"Stepwell is switched off in {profile.manifest}. {_reinstall(profile)}")
    try:
        launch = read_object(profile.bundle / bundle.LAUNCH)
        python, home, version = Path(launch["python"]), Path(launch["home"]), launch["version"]
    except (SetupError, KeyError, TypeError):
        raise SetupError(
            f"{profile.bundle / bundle.LAUNCH} is missing or damaged. {_reinstall(profile)}"
        ) from None
    if version != VERSION:
        raise SetupError(f"The plugin is version {version}, but Stepwell is {VERSION}. {_reinstall(profile)}")
    if not bundle.holds(profile.bundle, bundle.bridge_files()):
        raise SetupError(f"The files in {profile.bundle} are not this Stepwell's. {_reinstall(profile)}")
    if not python.is_file():
        raise SetupError(f"The plugin's Python, {python}, is gone. {_reinstall(profile)}")
    return python, home


def obstacles(profile: Profile) -> Iterator[Finding]:
    """What else in the profile keeps Stepwell from its work."""
    try:
        profile.read()
    except SetupError:
        return  # `installed` reports it.
    if read_text(profile.manifest).startswith("\ufeff"):
        yield Finding("fault", f"DSH cannot read the byte order mark in {profile.manifest}. Remove it.")
    try:
        off = {row.id for row in patches.user_rows(profile) if row.disabled}
    except SetupError as error:
        yield Finding("fault", str(error))
        return
    fix = f"Remove its `disabled: true` from {profile.patch.name}, in {profile.folder} or {profile.dsh_home}."
    if ROW in off:
        yield Finding("fault", f"A patch switches off the row {ROW}. {fix}")
    if "compaction-basic" in off and profile.name != "web":
        yield Finding("fault", f"A patch switches off compaction-basic, which Stepwell works through. {fix}")
    for found in replaced.active(profile):
        if profile.is_desktop:
            fix = "Switch it off on the Plugins page."
        elif found.row and not replaced.can_switch_off(profile, found):
            fix = f"Add `disabled: true` to its row in {found.row.added_in}."
        else:
            fix = f"Run `{profile.command('install')} --disable-replaced`; uninstalling undoes that."
        yield Finding("warning", f"{found.plugin} is active, and Stepwell does the same work. {fix}")


def _dsh(profile: Profile) -> Finding:
    if profile.is_desktop:
        known = f"Stepwell was run on {versions.RUN}; later ones, up to {versions.READ}, were only read."
        unknown = "The version of DSH Desktop cannot be checked. It must be 0.2.1 or later."
        return Finding("warning", f"{unknown} {known}")
    dsh = launcher.own(profile.dsh_home) or launcher.bundled()
    if dsh is None:
        return Finding("warning", f"DSH's version was not checked. {launcher.missing()}")
    try:
        dsh.refuse_if_old()
    except SetupError as error:
        return Finding("fault", str(error))
    found, run = f"DSH {dsh.version} is at {dsh.executable}.", f"Stepwell was run on {versions.RUN}"
    match versions.standing(dsh.version):
        case "run":
            return Finding("ok", f"{found} Stepwell was run on this version.")
        case "read":
            return Finding("ok", f"{found} {run}; later ones, up to {versions.READ}, were only read.")
    return Finding("warning", f"{found} {run} and read against up to {versions.READ}, but not against this.")


def _sidecar(profile: Profile, python: Path, home: Path) -> Finding:
    log = f"The log is {home / LOG_NAME}."
    try:
        answer = subprocess.run(
            [python, "-I", "-X", "utf8", "-m", "stepwell.hosts.dsh.sidecar", "--home", home, "--check"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,  # It reads the whole archive.
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("fault", f"The sidecar does not start: {error}. {_reinstall(profile)}")
    if answer.returncode:
        reason = (answer.stderr.strip().splitlines() or [f"status {answer.returncode}"])[-1].rstrip(".")
        if "No module named" in reason:
            fix = f"Install Stepwell itself again with `uv tool install`. {_reinstall(profile)}"
        else:
            fix = f"Correct that, or set STEPWELL_HOME to another folder and install again. {log}"
        return Finding("fault", f"The sidecar fails its check: {reason}. {fix}")
    try:
        version = json.loads(answer.stdout)["version"]
    except (ValueError, KeyError, TypeError):
        return Finding("fault", f"{python} does not answer as the sidecar does. {_reinstall(profile)}")
    if version != VERSION:
        return Finding(
            "fault", f"The sidecar is version {version}, but the plugin is {VERSION}. {_reinstall(profile)}"
        )
    return Finding("ok", f"The sidecar starts, and its archive is sound. {log}")


def _reinstall(profile: Profile) -> str:
    if profile.is_desktop:
        return "Run `stepwell dsh pack`, and add its file on the Plugins page."
    return f"Run `{profile.command('install')}`, then restart DSH."
