"""The environment through which Prefect, MLflow and Dask take their settings."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from thyroflow.infra.errors import SettingsError

_LOOPBACK = "127.0.0.1"


def proxies() -> dict[str, str]:
    """Hospitals set a proxy for everything, and it cannot reach this machine's loopback."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if given != "*" and _LOOPBACK not in given.split(","):
        given = f"{given},{_LOOPBACK}".lstrip(",")
    variables = {"no_proxy": given, "NO_PROXY": given}
    # httpx refuses a scheme that it does not know, even for a host that needs no proxy.
    for name, url in os.environ.items():
        if re.fullmatch("(?i)(all|https?)_proxy", name) and "://" in url:
            scheme, _, rest = url.partition("://")
            if scheme == "socks":  # As GNOME writes it.
                variables[name] = f"socks5://{rest}"
            elif scheme.lower() not in ("http", "https", "socks5", "socks5h"):
                raise SettingsError(
                    f"{name} must start with http://, https:// or socks5://. Change or unset it."
                )
    return variables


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
