"""The challenger scores the champion's cases, into the ledger only."""

from collections.abc import Sequence

from thyroflow.flows.failures import public_cause
from thyroflow.flows.session import Session
from thyroflow.flows.steps.scoring import Pending, Scoring
from thyroflow.registry.alerts import AlertKind, set_alerts
from thyroflow.registry.promotion import challenger
from thyroflow.registry.records import Record
from thyroflow.registry.schema import now
from thyroflow.registry.scores import Channel, Entry, append
from thyroflow.tasks.scoring.score import Status


def shadow(session: Session, run: int, entries: Sequence[Entry]) -> None:
    desk = session.desk
    with desk.read() as book:
        version = challenger(book)
    failure = {}
    try:
        if version is not None:
            scoring = Scoring.of(session, version)
            pending = [
                Pending(scoring.recall(Record.of(e.measured)), e.source, e.saved, e.again)
                for e in entries
                # The ledger's copy of a row would escape the checks on its ID and its paths.
                if e.score.status is not Status.REJECTED
            ]
            shadows = scoring.score(pending)
            with desk.write() as book:
                append(book, run, version, Channel.SHADOW, shadows, now())
    except Exception as error:
        failure[str(version)] = (
            f"The challenger, version {version}, could not score. The champion's scores are not "
            f"affected. {public_cause(error)}"
        )
    with desk.write() as book:
        set_alerts(book, AlertKind.CHALLENGER_FAILED, failure)
