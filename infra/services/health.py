"""Health checks of servers, and telling their faults from other errors."""

import base64
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from thyroflow.infra.errors import ServiceError, SettingsError

if TYPE_CHECKING:
    import requests

# Matched by name, since importing the clients takes seconds.
_NETWORK_ERRORS = re.compile(
    r"(builtins|requests\.exceptions)\.(ConnectionError|ChunkedEncodingError|Timeout(Error)?)"
    r"|requests\.exceptions\.RetryError|http(x|core)\w*\.TransportError"
    r"|websockets\.exceptions\.ConnectionClosed"
)


def is_transient(error: BaseException) -> bool:
    """Whether a retry may succeed: a ServiceError, a lost connection, a timeout or an HTTP 5xx."""
    classes = [f"{each.__module__}.{each.__name__}" for each in type(error).__mro__]
    if classes[0].startswith("thyroflow"):
        return isinstance(error, ServiceError)
    if isinstance(error, ExceptionGroup):
        return any(map(is_transient, error.exceptions))
    if any(map(_NETWORK_ERRORS.fullmatch, classes)):
        return True
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return bool(status >= 500)
    # MLflow gives every error of its own the status 500, so only the text tells a server's apart.
    if re.search(r"API request to .* failed with (exception|timeout|error code 5)", str(error)):
        return True
    cause = error.__cause__ or error.__context__
    return cause is not None and is_transient(cause)


@dataclass(frozen=True)
class Probe:
    title: str
    url: str
    path: str
    """One that needs credentials."""
    credentials: str | None = field(repr=False)
    """`user:password`."""
    settings: str
    """The names of the settings that hold the credentials."""
    token: str | None = field(default=None, repr=False)

    def require(self, seconds: float) -> None:
        answer = self._get(self.path, seconds)
        if answer.status_code == 403 and "Invalid Host header" in answer.text:
            raise SettingsError(
                f"{self.title} at {self.url} does not know itself by that name. Ask whoever runs "
                f"it to add {urlsplit(self.url).netloc} to --allowed-hosts."
            )
        if answer.status_code in (401, 403):
            raise SettingsError(
                f"{self.title} at {self.url} refused to let us in. Check {self.settings}."
            )
        if not answer.ok:
            raise self._down(answer.reason)

    def require_version(self, path: str, supported: str, seconds: float) -> None:
        """`supported` is a range such as ">=3,<4"."""
        try:
            found = Version(self._get(path, seconds).text.strip().strip('"'))
        except InvalidVersion:
            raise SettingsError(
                f"{self.title} at {self.url} does not give its version at {path}. Check the "
                "address, and that a proxy in front of it passes that path on."
            ) from None
        if not SpecifierSet(supported).contains(found.base_version):
            raise SettingsError(
                f"{self.title} at {self.url} has version {found}, and thyroflow needs {supported}. "
                "Upgrade it, or remove its address from the settings to use thyroflow's own."
            )

    def _get(self, path: str, seconds: float) -> "requests.Response":
        import requests

        def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
            if self.credentials:
                encoded = base64.b64encode(self.credentials.encode()).decode()
                request.headers["Authorization"] = f"Basic {encoded}"
            elif self.token:
                request.headers["Authorization"] = f"Bearer {self.token}"
            return request

        try:
            return requests.get(self.url + path, auth=sign, timeout=seconds)
        except requests.exceptions.SSLError:
            raise self._down("TLS failed: check SSL_CERT_FILE and REQUESTS_CA_BUNDLE") from None
        except requests.RequestException as error:
            raise self._down(type(error).__name__) from None

    def _down(self, cause: str) -> ServiceError:
        return ServiceError(
            f"{self.title} at {self.url} does not answer ({cause}). "
            "Run the command again when it is up."
        )
