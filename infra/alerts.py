"""Alerts by mail, chat or webhook. A receiver that is down never fails a run."""

import functools
import logging
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from contextlib import suppress

from thyroflow.infra.settings import Settings

_SECONDS = 15


def send(settings: Settings, title: str, body: str) -> bool:
    """Send plain text to every receiver, and say whether at least one took it."""
    urls = [url.get_secret_value() for url in settings.alert_urls]
    return _any_succeeds([functools.partial(_notify, url, title, body) for url in urls])


def beat(settings: Settings) -> bool:
    """Call the heartbeat URL, and say whether it answered."""
    url = settings.heartbeat_url
    return url is not None and _any_succeeds([functools.partial(_call, url.get_secret_value())])


def _notify(url: str, title: str, body: str) -> bool:
    import apprise

    # Its warnings quote the URL, which holds the receiver's secret.
    logging.getLogger("apprise").disabled = True
    receiver = apprise.Apprise()
    return bool(receiver.add(url)) and bool(
        receiver.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    )


def _call(url: str) -> bool:
    with urllib.request.urlopen(url, timeout=_SECONDS):
        return True


def _any_succeeds(attempts: Sequence[Callable[[], bool]]) -> bool:
    succeeded = threading.Event()

    def attempt(deliver: Callable[[], bool]) -> None:
        with suppress(Exception):
            if deliver():
                succeeded.set()

    # Daemon threads, because a receiver that trickles its answer defeats a socket's timeout.
    threads = [threading.Thread(target=attempt, args=[each], daemon=True) for each in attempts]
    deadline = time.monotonic() + _SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return succeeded.is_set()
