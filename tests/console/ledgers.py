"""A study whose ledger is written by hand, for what needs no model and no server."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tests.flows.studies import clinical_study
from thyroflow.flows.context import StudyContext
from thyroflow.registry.runs import RunKind, RunRecord, add_run
from thyroflow.registry.scores import Channel, add_scores
from thyroflow.tasks.core.case import Case, Origin
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.score import Score, Status, count_by_status

FIRST_NIGHT = datetime(2026, 3, 1, 17, 30, tzinfo=UTC)
"""Which is 2 March in Seoul."""


def bare_study(folder):
    files = clinical_study(folder, schedule='timezone = "Asia/Seoul"')
    return StudyContext.open(files.study, folder / "home").register()


def scored(case_id, risk, patient=None, row=2):
    patient = patient or f"P-{case_id}"
    case = Case(
        case_id, patient, f"new.csv row {row}", {}, {}, {}, {}, {}, origin=Origin("new.csv")
    )
    return case, Score(case_id, patient, Status.SCORED, "", risk, {"youden": 0.5})


def rejected(case_id, patient=None, row=2, code=ReasonCode.INVALID_ROW, unnamed=False):
    case, _ = scored(case_id, 0, patient, row)
    score = Score(case_id, case.patient_id, Status.REJECTED, "age: no number.", reason_code=code)
    return replace(case, unnamed=unnamed), score


def add_night(context, night, rows, channel=Channel.INBOX):
    at = FIRST_NIGHT + timedelta(night)
    kind = RunKind.DIRECT if channel is Channel.DIRECT else RunKind.INBOX
    counts = count_by_status(score for _, score in rows)
    with context.write() as tx:
        run = add_run(tx, RunRecord(kind=kind, started=at, at=at, version=1, **counts))
        add_scores(tx, run, 1, channel, rows, lambda case: {})
