"""The nightly run: score what is new in the inbox, and what a withdrawn version scored."""

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Scores
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.alerting import listed_alerts
from thyroflow.flows.steps.night import answer_inbox
from thyroflow.flows.steps.outbox import deliver
from thyroflow.flows.steps.review import review
from thyroflow.flows.steps.scoring import Scoring
from thyroflow.flows.steps.shadow import shadow
from thyroflow.flows.steps.unattended import unattended
from thyroflow.flows.timetable import zone_of
from thyroflow.infra.alerts import beat
from thyroflow.registry import schema
from thyroflow.registry.promotion import Reign
from thyroflow.registry.runs import Kind, counts
from thyroflow.tasks.scoring.score import Status, score_table, stamped


def score_inbox(
    study: StudySource, *, rescore: bool = False, home: Location | None = None
) -> Scores:
    desk = Desk.open(study, home)

    def flow(session: Session) -> Scores:
        started = schema.now()
        with desk.read() as book:
            reign = Reign.of(book)
        scoring = Scoring.of(session, reign.require_champion(desk.name))
        night = answer_inbox(scoring, started, rescore=rescore)
        files = stage("deliver", deliver, desk)
        if night.entries:
            shadow(session, night.run, night.entries)
            stage("look for drift", scoring.record_drift, night.run)
        stage("review", review, desk)
        table = score_table(
            [e.score for e in night.entries], scoring.scorer.manifest.thresholds.rules
        )
        redone = [entry.score for entry in night.entries if entry.score.case_id in night.redone]
        with desk.read() as book:
            return Scores(
                study=desk.name,
                version=scoring.version,
                **counts(entry.score for entry in night.entries),
                waiting=night.arrivals.waiting,
                rescored=sum(score.status is Status.SCORED for score in redone),
                not_rescored=tuple(f"{s.case_id}: {s.reason}" for s in redone if s.risk is None),
                broken_tables=tuple(problem for _, problem in night.arrivals.broken),
                notes=tuple(filter(None, [reign.override_of(scoring.version)])),
                alerts=listed_alerts(book),
                out=files.get(night.run) or next(reversed(files.values()), None),
                page=desk.page,
                table=stamped(table, scoring.version, night.at.astimezone(zone_of(desk.study))),
            )

    with unattended(desk.home, desk.name, Kind.INBOX, desk.study.schedule.timezone):
        with desk.read() as book:
            Reign.of(book).require_champion(desk.name)
        result = run_flow("score", desk, flow)
    beat(desk.home.settings)
    return result
