"""From a cell that names a file to its address on this machine."""

import os
import posixpath
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.text import quoted

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[/\\]|\\\\")
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
_MAX_DEPTH, _MAX_NAME = 200, 255


@dataclass(frozen=True)
class Locator:
    """Finds files as Windows and macOS do, whatever the case and Unicode form of their names."""

    folder: Path | None
    """Where relative paths start."""
    _listings: dict[Path, dict[str, list[str]]] = field(default_factory=dict)

    def locate(self, cell: str) -> str:
        """An absolute path, whether or not it exists yet, or an `s3://` address."""
        text = cell.strip('"')  # Windows' "Copy as path" adds them.
        if text.lower().startswith("s3://"):
            return f"s3{text[2:]}"
        if _ADDRESS.match(text) or "\0" in text:
            raise CaseError(f"{quoted(text)} is neither a path nor an s3:// address.")
        if _WINDOWS_ROOT.match(text) and os.name != "nt":
            raise CaseError(
                f"{quoted(text)} is a place on a Windows machine. "
                "Write the path relative to the file that names it."
            )
        # As text, since a Path for each cell is a fifth of what a case costs the command.
        path = text.replace("\\", "/")
        if len(parts := path.split("/")) > _MAX_DEPTH or max(map(len, parts)) > _MAX_NAME:
            raise CaseError(f"{quoted(text)} is too long to be a path. Correct it.")
        if not path.startswith("/"):
            if self.folder is None:
                raise CaseError(f"{quoted(text)} is relative to a table that is no longer known.")
            path = posixpath.join(self.folder, path)
        path = posixpath.normpath(path)
        return path if os.path.lexists(path) else str(self._as_stored(Path(path)))

    def _as_stored(self, path: Path) -> Path:
        if os.path.lexists(path) or path.parent == path:
            return path
        parent = self._as_stored(path.parent)
        names = self._listing(parent).get(_name_key(path.name), [])
        if len(names) > 1 and path.name not in names:
            raise CaseError(
                f"{quoted(path.name)} could be {' or '.join(sorted(map(quoted, names)))}. "
                "Spell it as the file is spelt."
            )
        return parent / (names[0] if len(names) == 1 else path.name)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = self._listings[folder] = {}
            with suppress(OSError):  # Whoever opens the file says why it cannot be had.
                for entry in folder.iterdir():
                    names.setdefault(_name_key(entry.name), []).append(entry.name)
        return self._listings[folder]


def _name_key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
