"""The environment through which Prefect, MLflow and Dask take their settings."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

_LOOPBACK = "127.0.0.1"


def without_proxy() -> dict[str, str]:
    """Hospitals set a proxy for everything, and it cannot reach this machine's loopback."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if given != "*" and _LOOPBACK not in given.split(","):
        given = f"{given},{_LOOPBACK}".lstrip(",")
    return {"no_proxy": given, "NO_PROXY": given}


@contextmanager
def replaced(variables: Mapping[str, str], hiding: str = "$") -> Iterator[None]:
    """Set `variables`, and hide the others whose names start with the pattern `hiding`."""

    def concerned() -> list[str]:
        return [name for name in os.environ if name in variables or re.match(hiding, name)]

    def install(wanted: Mapping[str, str]) -> None:
        os.environ.update(wanted)
        for name in set(concerned()) - set(wanted):
            del os.environ[name]

    before = {name: os.environ[name] for name in concerned()}
    install(variables)
    try:
        yield
    finally:
        install(before)
