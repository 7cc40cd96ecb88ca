"""Keeping the home's logs small and recent."""

import os
import shutil
import time
from contextlib import suppress

from thyroflow.infra.home import Home

_LOG_BYTES = 5_000_000


def trim(home: Home) -> None:
    """A log is copied and emptied, not renamed, since a server may be appending to it."""
    oldest = time.time() - home.settings.keep_days * 86_400
    for log in home.path.glob("logs/*"):
        # A full disk is reported by what needs the room.
        with suppress(OSError):
            stat = log.stat()
            if log.suffix == ".old" and stat.st_mtime < oldest:
                log.unlink()
            elif log.suffix == ".log" and stat.st_mtime < oldest and stat.st_size:
                os.truncate(log, 0)
            elif log.suffix == ".log" and stat.st_size > _LOG_BYTES:
                shutil.copy(log, log.with_suffix(".old"))
                os.truncate(log, 0)
