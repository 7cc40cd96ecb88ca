"""Each study's open alerts, and a test of their receivers. It starts no server."""

from pathlib import Path

from thyroflow.flows.context import Location, StudyContext
from thyroflow.flows.results import Result
from thyroflow.flows.results.scores import Alert
from thyroflow.flows.steps.alerting import listed_alerts, send_alerts
from thyroflow.infra import alerts as receivers
from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home


class Alerts(Result):
    studies: dict[str, tuple[Alert, ...]]
    receivers: int
    tested: dict[str, str | None]
    """Each receiver's and heartbeat's problem, or None if it has none."""


def alerts(*, test: bool = False, home: Location | None = None) -> Alerts:
    """List the open alerts. With `test`, try every receiver, and send what is still unsent."""
    path = None if home is None else Path(home)
    opened = Home.open(path) if test else Home.existing(path)
    tested = _test(opened) if test else {}
    contexts = StudyContext.all(opened)
    for context in contexts if test else ():
        send_alerts(context)
    return Alerts(
        studies={context.name: listed_alerts(context) for context in contexts},
        receivers=len(opened.settings.alert_urls),
        tested=tested,
    )


def _test(home: Home) -> dict[str, str | None]:
    settings = home.settings
    receivers.check(settings)
    receipts = receivers.send_each(settings, "thyroflow: test", "Alerts will arrive here.")
    tested = {receipt.receiver: receipt.problem for receipt in receipts}
    for study in (None, *settings.heartbeat_urls):
        if (answered := receivers.beat(settings, study)) is not None:
            name = f"heartbeat_urls.{study}" if study else "heartbeat_url"
            tested[name] = None if answered else "did not answer, or refused. Check its URL"
    if not tested:
        raise SettingsError(f"No receiver is set. Add alert_urls to {home.path / 'settings.toml'}.")
    return tested
