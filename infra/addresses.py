"""The addresses in the settings. An error completes "The setting ...", and quotes nothing."""

import re
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr


def server(url: str) -> str:
    _require_web_address(url)
    if urlsplit(url).username:
        raise ValueError("must hold no credentials, which have settings of their own")
    return url.rstrip("/")


def prefect_server(url: str) -> str:
    return server(url).removesuffix("/api")


def site(url: str) -> str:
    if urlsplit(url := server(url)).path:
        raise ValueError("must end with the host or the port")
    return url


def pacs(url: str) -> str:
    if url.startswith("http"):
        return server(url)
    if not (found := re.fullmatch(r"dicoms?://([^@:/]+)@([\w.-]+|\[[\da-fA-F:]+\]):(\d+)/?", url)):
        raise ValueError(
            "must be the address of a DICOMweb service, or dicom://AE_TITLE@HOST:PORT, "
            "or dicoms://AE_TITLE@HOST:PORT for TLS"
        )
    ae_title(unquote(found[1]))
    if not 0 < int(found[3]) < 2**16:
        raise ValueError("must have a port from 1 to 65535")
    return url


def ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title := title.strip()):
        raise ValueError("must have an AE title of 1 to 16 ASCII signs, without a backslash")
    return title


def database(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("must start with postgresql://")
    return SecretStr(f"postgresql+psycopg://{rest}")


def bucket(address: str) -> str:
    if not address.startswith("s3://"):
        raise ValueError("must start with s3://")
    return address


def scheduler_address(address: str) -> str:
    """A scheduler's full address. One without a protocol is reached over TLS."""
    return address if "://" in address else f"tls://{address}"


def receiver(secret: SecretStr) -> SecretStr:
    """What can be told without Apprise, which takes most of a second to load."""
    url = secret.get_secret_value().strip()
    if not re.match(r"\w+://", url) or re.match("(?i)(smtps?|e?mails?)://", url):
        raise ValueError(
            "must be an Apprise URL. For mail, write "
            "mailtos://USER:PASSWORD@HOST:PORT?from=ADDRESS&to=ADDRESS, or mailto:// without TLS"
        )
    _require_escaped_password(url)
    return SecretStr(url)


def heartbeat(secret: SecretStr) -> SecretStr:
    url = secret.get_secret_value().strip()
    _require_escaped_password(url)
    _require_web_address(url)
    return SecretStr(url)


def _require_web_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url):
        raise ValueError("must start with http:// or https://, then a host and perhaps a port")


def _require_escaped_password(url: str) -> None:
    """Parsers cut a password at such a sign, and take its rest for the host or drop it."""
    # A colon that starts a port is no password's, whatever address follows in the path or query.
    sign_in = re.match(r"(?i)(?:mailto|http|json|form|xml)s?://([^/?:\[]*):(?!\d+[/?])(.*)@", url)
    if not sign_in:
        return
    user, password = sign_in[1], re.sub(r"@[\w.\-]+(:\d+)?[/?].*", "", sign_in[2])
    if "@" in user or re.search(r"[#/?@:\s]", password):
        raise ValueError(
            "has a sign in its user or password that must be escaped. "
            "Write # as %23, / as %2F, ? as %3F, @ as %40, : as %3A and a space as %20"
        )
