"""Extract, fit, register a version, gate it, and promote it if asked."""

from thyroflow.flows.desk import Desk, Location, StudySource
from thyroflow.flows.results import Gated
from thyroflow.flows.session import Session, run_flow
from thyroflow.flows.stages import stage
from thyroflow.flows.steps.cohort import gather
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.promoting import promote_version
from thyroflow.flows.steps.reading import open_cohort
from thyroflow.flows.steps.review import review
from thyroflow.flows.steps.training import train_version


def train(study: StudySource, *, promote: bool = False, home: Location | None = None) -> Gated:
    desk, cohort = open_cohort(Desk.open(study, home))

    def flow(session: Session) -> Gated:
        extraction = Extraction(desk.study.extractor, session.workers)
        gathered = stage("gather", gather, desk, cohort, extraction)
        gated = train_version(session, cohort, gathered, cause="train")
        if promote:
            refusal = promote_version(session, gated.version)
            gated = gated.model_copy(update={"promoted": not refusal, "refusal": refusal})
        session.mirror()
        stage("review", review, desk)
        return gated

    return run_flow("train", desk, flow, cluster=True)
