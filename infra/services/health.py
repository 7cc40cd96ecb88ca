"""Health checks of servers, and telling their faults from other errors."""

import base64
import http.client
import re
import urllib.error
import urllib.request
from dataclasses import dataclass, field

from thyroflow.infra.errors import ServiceError, SettingsError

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

    def require(self, seconds: float) -> None:
        request = urllib.request.Request(self.url + self.path)
        if self.credentials:
            token = base64.b64encode(self.credentials.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            urllib.request.build_opener().open(request, timeout=seconds).close()
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code in (401, 403):
                raise SettingsError(
                    f"{self.title} at {self.url} refused to let us in. Check {self.settings}."
                ) from None
            raise ServiceError(
                f"{self.title} at {self.url} does not answer "
                f"({getattr(error, 'reason', error)}). Run the command again when it is up."
            ) from None
