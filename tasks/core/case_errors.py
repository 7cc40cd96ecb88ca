"""Telling a case's fault from the machine's and from ours, when reading or measuring goes wrong."""

import errno
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from thyroflow.tasks.core.errors import CaseError, InputError, ReasonCode

_MACHINE = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EIO,
    errno.ESTALE,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.EHOSTDOWN,
    errno.ENOTCONN,
    errno.ETIMEDOUT,
}


class Fault(Exception):  # noqa: N818
    """thyroflow's own code failed on a case, which says nothing about that case."""

    def __init__(self, trace: str) -> None:
        super().__init__(trace)
        self.trace = trace
        """The error's stack and type. Its message is left out, as it may name a patient."""

    def __str__(self) -> str:
        return "thyroflow failed on a case through a fault of its own. Report it, with the log."


def is_machine_fault(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in _MACHINE


@contextmanager
def case_errors(*passed_on: type[Exception]) -> Iterator[None]:
    """Readers name what is wrong with a file's content, so any other error is a `Fault`."""
    try:
        yield
    except (InputError, ImportError, Fault):
        raise
    except passed_on:
        raise
    except MemoryError:
        raise CaseError(
            "It needs more memory than a worker has.", ReasonCode.WORKER_FAILURE
        ) from None
    except Exception as error:
        if is_machine_fault(error):
            raise
        # A decoder's OSError is a bare one, with no number.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise CaseError(f"Its files cannot be read: {error}") from None
        stack = "".join(traceback.format_tb(error.__traceback__))
        raise Fault(f"{stack}{type(error).__name__}") from error
