"""Asking a server whether it is there and lets us in."""

import base64
import http.client
import urllib.error
import urllib.request
from dataclasses import dataclass, field

from thyroflow.infra.errors import ServiceError, SettingsError


@dataclass(frozen=True)
class Probe:
    title: str
    url: str
    path: str
    """One that needs credentials."""
    sign_in: str | None = field(repr=False)
    """`user:password`."""
    settings: str
    """The names of the settings that hold the credentials."""

    def require(self, seconds: float) -> None:
        request = urllib.request.Request(self.url + self.path)
        if self.sign_in:
            token = base64.b64encode(self.sign_in.encode()).decode()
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
