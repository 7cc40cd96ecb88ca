"""Connecting to a Dask scheduler, with a clear reason when that fails."""

import logging
import socket
import ssl
import warnings
from pathlib import Path
from urllib.parse import urlsplit

import dask.config
from distributed import Client, Security
from distributed.versions import VersionMismatchWarning

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.execution.certificates import security
from thyroflow.infra.settings import verbose

ANSWER_SECONDS = 20


def quieten() -> None:
    if not verbose():
        for name in ("distributed", "distributed.client", "distributed.gc", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # The shared argument is sent as one large task on purpose.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def connect(address: str, tls: Path) -> Client:
    """A client that is not Dask's default one. Only a tcp:// address goes without TLS."""
    quieten()
    credentials = Security() if address.startswith("tcp://") else security(tls)
    try:
        _knock(address, credentials)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)
            return Client(address, security=credentials, set_as_default=False, timeout=10)
    except ssl.SSLError as error:
        raise SettingsError(
            f"The certificates in {tls} do not fit the scheduler at {address} "
            f"({getattr(error, 'verify_message', 'refused')}). "
            "Copy the scheduler's tls folder there."
        ) from None
    except OSError:
        raise unreachable(address) from None


def unreachable(address: str) -> ServiceError:
    return ServiceError(
        f"The Dask scheduler at {address} does not answer. Run the command again when it is up."
    )


def _knock(address: str, credentials: Security) -> None:
    """Dask reports every failure to connect as a timeout, so find the cause first."""
    try:
        parts = urlsplit(address)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise SettingsError(f"{address} is not a scheduler's address. Write it as HOST:PORT.")
    with socket.create_connection((host, port), timeout=10) as plain:
        if context := credentials.get_connection_args("client")["ssl_context"]:
            # A scheduler greets those whose certificate it accepts, and hangs up on the others.
            with context.wrap_socket(plain, suppress_ragged_eofs=False) as secure:
                secure.recv(1)
