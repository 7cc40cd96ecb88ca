"""What may be said of an error where patients and files must not be named."""

from thyroflow.infra.errors import ServiceError
from thyroflow.tasks.core.errors import DamagedError, InputError


def public_cause(error: Exception) -> str:
    if isinstance(error, ServiceError | DamagedError):
        return str(error)
    kind = "Bad input" if isinstance(error, InputError) else type(error).__name__
    return f"{kind}. The command, or thyroflow status for a scheduled run, gives the details."
