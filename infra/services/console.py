"""Where the console listens. Beyond loopback it needs TLS, its own or a proxy's."""

import ipaddress
import ssl
from urllib.parse import urlsplit

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home


def require_protected(home: Home) -> None:
    settings = home.settings
    try:
        local = ipaddress.ip_address(settings.console_host).is_loopback
    except ValueError:
        raise SettingsError("console_host must be an IP address, such as 10.0.0.5.") from None
    if settings.console_certificate or settings.console_key:
        _require_certificate(home)
    elif not local and not settings.console_proxy:
        raise SettingsError(
            "With this console_host, passwords and patients would cross the network unencrypted. "
            "Set console_certificate and console_key, or name your TLS proxy in console_proxy."
        )
    if local and not settings.console_proxy:
        return
    url = urlsplit(settings.console_url or "")
    if url.scheme != "https" and url.hostname not in ("127.0.0.1", "::1", "localhost"):
        raise SettingsError("Set console_url to the https:// address at which people open it.")


def address(home: Home, port: int) -> str:
    settings = home.settings
    host = f"[{settings.console_host}]" if ":" in settings.console_host else settings.console_host
    scheme = "https" if settings.console_certificate else "http"
    return settings.console_url or f"{scheme}://{host}:{port}"


def _require_certificate(home: Home) -> None:
    certificate, key = home.settings.console_certificate, home.settings.console_key
    if not (certificate and key):
        raise SettingsError("Set both console_certificate and console_key, or neither.")
    certificate, key = home.path / certificate.expanduser(), home.path / key.expanduser()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError:
        raise SettingsError(
            f"The console cannot use {certificate} with {key}. Name a PEM certificate and its "
            "own key, without a passphrase, that this user can read."
        ) from None
