"""Alerts by mail, chat or webhook, and heartbeats. A receiver that is down never fails a run."""

import functools
import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.settings import Settings

_SECONDS = 15
# Apprise's own words quote the URL and the receiver's answer, so only these are passed on.
_PROBLEMS = {
    r"error=(\d{3})": "answered with HTTP {0}. Check its URL",
    r"\(53[045], ": "refused the user or the password",
    r"\((5\d\d), ": "refused the mail with code {0}. Check from= and to=",
    r"CERTIFICATE_VERIFY": "has an untrusted certificate. Set SSL_CERT_FILE and REQUESTS_CA_BUNDLE",
    r"STARTTLS": "offers no STARTTLS. Use mailto://, or add mode=ssl",
    r"(?i)connection error": "could not be reached. Check its host and port",
}


@dataclass(frozen=True)
class Receipt:
    """What one receiver did with an alert. Neither field holds a secret."""

    receiver: str
    """Its place in the settings, such as "alert_urls 2 (mailtos://)"."""
    problem: str | None
    """Completes the sentence "The receiver ...". None if it took the alert."""


def check(settings: Settings) -> None:
    """Refuse a receiver at which nothing could ever arrive. Sends nothing."""
    for name, url in _receivers(settings).items():
        plugin = _plugin(url)
        scheme = url.partition("://")[0].lower()
        if plugin is None and scheme in ("http", "https"):
            cure = "For a plain webhook, write jsons:// for https://, or json:// for http://"
        elif scheme in ("mailto", "mailtos") and not (plugin and plugin.targets):
            cure = (
                "Write mailtos://USER:PASSWORD@HOST:PORT?from=ADDRESS&to=ADDRESS, "
                "with two whole addresses"
            )
        elif plugin is None:
            cure = "Compare it with its service's page at github.com/caronc/apprise"
        else:
            continue
        raise SettingsError(f"The setting {name} names no receiver. {cure}.")


def send_each(settings: Settings, title: str, body: str) -> list[Receipt]:
    """Send plain text to every receiver."""
    receivers = _receivers(settings)
    problems = _attempt([functools.partial(_notify, u, title, body) for u in receivers.values()])
    return [Receipt(*each) for each in zip(receivers, problems, strict=True)]


def send(settings: Settings, title: str, body: str) -> bool:
    """Whether at least one receiver took it."""
    return any(receipt.problem is None for receipt in send_each(settings, title, body))


def beat(settings: Settings, study: str | None = None) -> bool | None:
    """Call a study's own heartbeat, or the home's. Whether it answered; None if there is none."""
    url = settings.heartbeat_urls.get(study) if study else settings.heartbeat_url
    if url is None:
        return None
    return _attempt([functools.partial(_call, url.get_secret_value())]) == [None]


def _receivers(settings: Settings) -> dict[str, str]:
    # Not by host: many services keep their token there.
    urls = [url.get_secret_value() for url in settings.alert_urls]
    return {f"alert_urls {n} ({u.partition('://')[0]}://)": u for n, u in enumerate(urls, 1)}


def _plugin(url: str) -> Any:
    import apprise

    # Its log quotes the URL, which holds the receiver's secret.
    log = logging.getLogger("apprise")
    log.propagate = False
    log.setLevel(logging.DEBUG)  # Only there does it give a mail server's answer.
    return apprise.Apprise.instantiate(url)


def _notify(url: str, title: str, body: str) -> str | None:
    import apprise

    if (plugin := _plugin(url)) is None:
        return "has a URL that cannot be used"
    result = apprise.Apprise(plugin).notify(
        body, title, body_format=apprise.NotifyFormat.TEXT, log_level=logging.DEBUG
    )
    if result:
        return None
    said = "\n".join(entry.message for entry in result.logs())
    for pattern, problem in _PROBLEMS.items():
        if found := re.search(pattern, said):
            return problem.format(*found.groups())
    return "did not take the alert"


def _call(url: str) -> None:
    import requests

    with requests.get(url, timeout=_SECONDS, stream=True) as answer:
        answer.raise_for_status()


def _attempt(deliveries: Sequence[Callable[[], str | None]]) -> list[str | None]:
    """Each delivery's problem. They run side by side."""
    problems: list[str | None] = [f"did not answer within {_SECONDS} s"] * len(deliveries)

    def attempt(index: int) -> None:
        try:
            problems[index] = deliveries[index]()
        except Exception as error:
            problems[index] = f"could not be reached ({type(error).__name__})"

    # Daemon threads, because a receiver that trickles its answer defeats a socket's timeout.
    threads = [
        threading.Thread(target=attempt, args=[index], daemon=True)
        for index in range(len(deliveries))
    ]
    deadline = time.monotonic() + _SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(problems)
