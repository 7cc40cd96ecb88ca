"""Telling a case's fault from the machine's, when reading or measuring goes wrong."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from thyroflow.tasks.core.errors import CaseError, InputError

_MACHINE = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EIO,
    errno.ESTALE,
    errno.EMFILE,
    errno.ENFILE,
    errno.EHOSTDOWN,
    errno.ENOTCONN,
    errno.ETIMEDOUT,
}


@contextmanager
def case_errors(*passed_on: type[Exception]) -> Iterator[None]:
    """Whatever a strange file makes a library raise rejects that case, and stops no other."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except passed_on:
        raise
    except MemoryError:
        raise CaseError("It needs more memory than a worker has.") from None
    except OSError as error:
        if error.errno in _MACHINE:
            raise
        raise CaseError(f"Its files cannot be read: {error}") from None
    except Exception as error:
        raise CaseError(f"It cannot be measured ({type(error).__name__}: {error}).") from None
