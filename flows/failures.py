"""What may be said of an error where patients and files must not be named, and its traceback."""

import os
import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.tasks.core.errors import DamagedError, InputError

LOG = "logs/errors.log"
_FRAME = re.compile(r'^  File ".*", line \d+, in .*\n', re.MULTILINE)


class StatedError(InputError):
    """Bad input whose kind and cure can be told to anyone, though its details cannot."""

    def __init__(self, message: str, public: str | None = None) -> None:
        super().__init__(message)
        self.public = public or message


class AlertedError(ServiceError):
    """It fails a run, and has an alert of its own kind that is open already."""


def public_cause(error: BaseException) -> str:
    """The kind of fault and its cure."""
    match error:
        case ServiceError() | DamagedError():
            return str(error)
        case StatedError():
            return error.public
        case InputError():
            kind = "A table or a file of the study has to be corrected."
        case SettingsError():
            kind = "The home or its settings.toml has to be corrected."
        case MemoryError():
            kind = "The machine ran out of memory. Split large tables, or add memory."
        case OSError(errno=int(number)):
            kind = f"The system refused: {os.strerror(number)}. Check the disks, shares and rights."
        case _:
            kind = f"A fault in thyroflow ({type(error).__name__}). Please report it."
    return f"{kind} The command, or thyroflow status for a scheduled run, gives the details."


def log_error(home: Path, error: Exception) -> str:
    """Append the traceback to the home's log, once. Returns a sentence that names the log.

    The sentence is empty for bad input, whose message says all, and if the disk is full.
    """
    if isinstance(error, InputError):
        return ""
    log, pointer = home / LOG, f"The traceback is in {LOG} in the home."
    if pointer in getattr(error, "__notes__", ()):
        return pointer
    with suppress(OSError):
        log.parent.mkdir(exist_ok=True)
        with open(log, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC\n{''.join(_frames(error))}\n")
        error.add_note(pointer)
        return pointer
    return ""


def _frames(error: BaseException) -> Iterator[str]:
    """A traceback without the messages, which may quote a patient's ID or a path."""
    if earlier := error.__cause__ or error.__context__:
        yield from _frames(earlier)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    # An error from a worker carries that process's traceback as a note.
    yield from _FRAME.findall("\n".join(getattr(error, "__notes__", ())))
    yield f"{type(error).__name__}: {public_cause(error)}\n"
