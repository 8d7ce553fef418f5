"""What an installation changed in a profile, kept there so that it can be undone."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from stepwell.hosts.dsh.setup.files import read_object, read_text, write_text
from stepwell.hosts.dsh.setup.profile import PACKAGE, Profile


@dataclass
class Receipt:
    path: Path
    original: str | None = None
    """The manifest before our first edit, for as long as all edits since were ours."""
    written: str | None = None
    """A digest of the manifest as we left it."""
    bundles: dict[str, int] = field(default_factory=dict)
    """The bundles that we switched off, each with its place in the list."""
    rows: dict[str, str] = field(default_factory=dict)
    """The rows that we switched off, each with the text that we added to the patch file."""

    @staticmethod
    def path_in(profile: Profile) -> Path:
        return profile.folder / f".{PACKAGE}.json"

    @classmethod
    def of(cls, profile: Profile) -> "Receipt":
        path = cls.path_in(profile)
        found = read_object(path) if path.exists() else {}
        return cls(
            path, found.get("original"), found.get("written"), found.get("bundles", {}), found.get("rows", {})
        )

    def edit(self, manifest: Path, text: str) -> None:
        before = read_text(manifest)
        if text == before:
            return
        if self.written != _digest(before):
            self.original = None if PACKAGE in before else before
        self.written = _digest(text)
        self.save()
        write_text(manifest, text)

    def restore(self, manifest: Path) -> bool:
        """Put the old bytes back, unless that would undo someone else's change."""
        if self.original is None or self.written != _digest(read_text(manifest)):
            return False
        write_text(manifest, self.original)
        return True

    def save(self) -> None:
        kept = {
            "original": self.original,
            "written": self.written,
            "bundles": self.bundles,
            "rows": self.rows,
        }
        write_text(self.path, json.dumps(kept, indent=2) + "\n")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
