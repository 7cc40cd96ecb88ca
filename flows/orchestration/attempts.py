"""The runs that have begun and not ended, each as a locked file in the home.

The lock is the kernel's, so a file without one is all that a killed run leaves to show for it.
"""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import psutil

from thyroflow.infra.home import Home
from thyroflow.infra.storage.atomic import reporting_full_disk
from thyroflow.registry.runs import RunKind

_FOLDER = "running"


@dataclass(frozen=True)
class Attempt:
    file: Path
    kind: RunKind
    started: datetime
    alive: bool

    def end(self) -> bool:
        """Kill the run, if this process started it. Another's may be someone's notebook."""
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(Path(file.path) == self.file for file in child.open_files()):
                    self.clear()
                    for process in (child, *child.children(recursive=True)):
                        process.kill()
                    return True
        return False

    def clear(self) -> None:
        self.file.unlink(missing_ok=True)


@contextmanager
def attempt(home: Home, study: str, kind: RunKind) -> Iterator[None]:
    draft = home.path / _FOLDER / f".{uuid.uuid4().hex}"
    file = draft.with_name(f"{study}.{kind}{draft.name}")
    with reporting_full_disk():
        home.folder(_FOLDER)
        draft.touch()
    with draft.open("r+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft.rename(file)
        try:
            yield
        finally:
            file.unlink(missing_ok=True)


def attempts(home: Home, study: str) -> list[Attempt]:
    found = []
    for file in (home.path / _FOLDER).glob("[!.]*.*.*"):
        name, kind, _ = file.name.rsplit(".", 2)
        if name != study:
            continue
        with suppress(FileNotFoundError), file.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                alive = True
            else:
                alive = False
            # A run that has ended since the file was opened has unlinked it.
            if (stat := os.fstat(lock.fileno())).st_nlink:
                started = datetime.fromtimestamp(stat.st_mtime, UTC)
                found.append(Attempt(file, RunKind(kind), started, alive))
    return found
