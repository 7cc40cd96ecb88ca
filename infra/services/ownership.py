"""Who owns a home's services. The locks are the kernel's, so none is ever left behind."""

import fcntl
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from thyroflow.infra.home import Home
from thyroflow.infra.services.endpoints import Endpoints
from thyroflow.infra.storage import atomic_write
from thyroflow.infra.storage.atomic import reporting_full_disk

# A killed command's servers take a moment to release the lock, which is not worth a message.
_SILENT_SECONDS = 1


def served(home: Home) -> Endpoints | None:
    """The services of the `serve` that owns this home, if one does. Never waits."""
    with suppress(FileNotFoundError), (home.path / "served.json").open() as file:
        if not _try_lock(file.fileno(), fcntl.LOCK_SH):
            return Endpoints.parse(file.read())
    return None


@contextmanager
def claim(home: Home, say: Callable[[str], None]) -> Iterator[int | Endpoints]:
    """Wait for the descriptor of the home's lock, or for the endpoints of a `serve`."""
    with (home.path / "lock").open("a+b", buffering=0) as lock:
        report_at: float | None = time.monotonic() + _SILENT_SECONDS
        while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
            if endpoints := served(home):
                yield endpoints
                return
            if report_at and time.monotonic() > report_at:
                holder = os.pread(lock.fileno(), 200, 0).decode() or "another command"
                say(f"Waiting for {holder}, which is using this home.")
                report_at = None
            time.sleep(0.05)
        with reporting_full_disk():
            lock.truncate(0)
            lock.write(_this_command().encode())
        yield lock.fileno()


@contextmanager
def announce(home: Home, endpoints: Endpoints) -> Iterator[None]:
    """Offer these services to other commands for as long as the block and this process last."""
    path = home.path / "served.json"
    with atomic_write(path, mode=0o600) as draft:
        draft.write_text(endpoints.dump())
    with path.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _this_command() -> str:
    # Only the command's name: its arguments are paths, and may name patients.
    words = [word for word in sys.argv[1:] if not word.startswith("-")]
    ours = Path(sys.argv[0]).name == "thyroflow" and words and re.fullmatch("[a-z]+", words[0])
    name = f"`thyroflow {words[0]}`" if ours else "a Python program"
    return f"{name} (process {os.getpid()}, since {time.strftime('%H:%M')})"
