"""Runs that nobody watches: a failure is recorded, alerted and shown on the page."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from thyroflow.flows.desk import Shelf
from thyroflow.flows.failures import public_cause
from thyroflow.flows.steps.alerting import send_alerts
from thyroflow.flows.steps.page import write_page
from thyroflow.flows.timetable import zone_named
from thyroflow.infra import alerts
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.home import Home
from thyroflow.registry.alerts import AlertKind, open_messages, set_alerts
from thyroflow.registry.following import tracks
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.runs import Kind, record_run
from thyroflow.registry.schema import now

_ACTIVITY = {Kind.INBOX: "Scoring the inbox", Kind.RETRAIN: "Retraining"}


@contextmanager
def unattended(home: Home, study: str, kind: Kind, timezone: str | None = None) -> Iterator[None]:
    started = now()
    try:
        yield
    except Exception as error:
        message = f"{_ACTIVITY[kind]} failed. {public_cause(error)}"
        try:
            shelf = Shelf(home, Ledger(home), study)
            with shelf.write() as book:
                record_run(book, kind, started, error=str(error) or type(error).__name__)
                others = open_messages(book, AlertKind.FAILED_RUN)
                set_alerts(book, AlertKind.FAILED_RUN, others | {kind.value: message})
        except ServiceError:
            # Without the ledger there is no telling whether this was sent before.
            alerts.send(home.settings, f"thyroflow: {study}: failed run", message)
        else:
            # What failed the run, such as a full disk, may fail this too, and is the error to tell.
            with suppress(Exception):
                send_alerts(shelf)
                with shelf.read() as book:
                    followed = tracks(book)
                write_page(shelf, zone_named(timezone), followed)
        raise
