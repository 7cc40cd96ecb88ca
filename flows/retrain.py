"""Train again if anything has changed, and promote the result if the study allows it."""

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Retrained
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.cohort import gather
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.promoting import promote_version
from thyroflow.flows.steps.reading import open_cohort
from thyroflow.flows.steps.review import review
from thyroflow.flows.steps.training import train_version
from thyroflow.flows.steps.unattended import unattended
from thyroflow.registry import schema
from thyroflow.registry.promotion import Reign, challenger
from thyroflow.registry.runs import Kind, record_run
from thyroflow.registry.versions import find_version


def retrain(study: StudySource, *, home: Location | None = None) -> Retrained:
    desk = Desk.open(study, home)
    started = schema.now()

    def flow(session: Session) -> Retrained:
        extraction = Extraction(desk.study.extractor, session.workers)
        gathered = stage("gather", gather, desk, cohort, extraction)
        with desk.read() as book:
            newest = book.last(schema.versions)
        gated = None
        if newest is None or newest.fingerprint != gathered.fingerprint:
            gated = train_version(session, cohort, gathered, cause="retrain")
        if desk.study.schedule.auto_promote and (number := _awaiting_promotion(desk)):
            refusal = promote_version(session, number, person=False)
            gated = gated and gated.model_copy(update={"promoted": not refusal, "refusal": refusal})
        with desk.write() as book:
            record_run(book, Kind.RETRAIN, started, version=gated and gated.version)
            champion = Reign.of(book).champion
        session.mirror()
        stage("review", review, desk)
        return Retrained(study=desk.name, trained=gated, champion=champion)

    with unattended(desk.home, desk.name, Kind.RETRAIN, desk.study.schedule.timezone):
        desk, cohort = open_cohort(desk)
        return run_flow("retrain", desk, flow)


def _awaiting_promotion(desk: Desk) -> int | None:
    """The newest version, if a retraining made it, it passed, and nobody has decided since.

    That is the version just trained, or one whose run was killed before it could promote.
    """
    with desk.read() as book:
        newest = find_version(book, None)
        undecided = all(decision.at < newest.at for decision in Reign.of(book).decisions)
        ready = newest.cause == "retrain" and undecided and challenger(book) == newest.number
    return newest.number if ready else None
