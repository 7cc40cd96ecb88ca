"""One case: looking at it, reviewing its outline, its diagnosis, and scoring a posted one."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from thyroflow.flows.commands import deployed_runs
from thyroflow.flows.commands.outcomes import outcomes
from thyroflow.flows.commands.scoring import score
from thyroflow.flows.commands.worklist import CaseScore, case_scores, misfiled, zone_or_utc
from thyroflow.flows.context import RunContext, StudyContext
from thyroflow.flows.results import Result
from thyroflow.flows.steps.explanation import explain_score
from thyroflow.flows.steps.frame import Frame, frame_of
from thyroflow.flows.steps.intake.inbox import within_roots
from thyroflow.flows.steps.intake.sending import send_reports
from thyroflow.flows.steps.scoring import LoadedVersion, load_version
from thyroflow.flows.terminal import say
from thyroflow.infra.services import running
from thyroflow.registry import reviews, worklist
from thyroflow.registry.audit import Action, record_action
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.pacs_reports import report_state, reports_of
from thyroflow.registry.reviews import Review, ReviewKind
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.registry.versions import find_version
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.core.extractor import Overlay
from thyroflow.tasks.core.outline import DOUBTS, Box
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.scoring.score import Status, risk_of
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.tables.schema import TableSchema


class UnknownCaseError(InputError):
    """No score has this number, or its patient has been forgotten."""


class Remark(Result):
    """A review or a diagnosis."""

    what: str
    user: str
    at: datetime


class CaseView(Result):
    score: CaseScore
    """The present one."""
    risk_of: str
    trained_on: bool | None
    against_gate: bool
    """Whether its version was promoted with an override."""
    thresholds: dict[str, float]
    """By rule; the first one makes the call."""
    inputs: dict[str, str]
    box: Box | None
    has_outline: bool
    automatic: bool
    """Whether the outliner drew it."""
    report: str
    """What has become of its report for the PACS; empty if it has none."""
    scores: tuple[CaseScore, ...]
    """Every one, newest first."""
    reviews: tuple[Remark, ...]
    diagnoses: tuple[Remark, ...]
    outcome: str
    labels: dict[str, bool]
    """The diagnoses that can be recorded, each with whether it is positive."""
    following: int | None
    """The next case in the worklist."""


@dataclass(frozen=True)
class CaseEvidence:
    """What takes the model and the files to show."""

    frame: Frame | None
    overlays: Sequence[Overlay]
    sections: Sequence[Section]


def view_case(context: StudyContext, number: int) -> CaseView:
    """`number` is the `id` of any of the case's scores."""
    zone = zone_or_utc(context)
    worklist.catch_up(context.ledger, context.name)
    with context.read() as tx:
        row = _present(tx, number)
        rows = score_histories(tx, {row.case_id})[row.case_id].rows
        own = [each for each in reversed(rows) if each.patient_id == row.patient_id]
        scores, schema = case_scores(tx, own, zone), find_version(tx, row.version).schema
        reviewed = reviews.reviews_of(tx, {row.case_id}).get((row.case_id, row.patient_id), [])
        diagnoses = [] if misfiled(row) else reviews.diagnoses_of(tx, {row.case_id})
        reports = reports_of(tx, {row.case_id}).get(row.case_id, [])
        report = report_state([each for each in reports if each.patient_id == row.patient_id])
        following = worklist.following_score(tx, row.id)
    _record(context, Action.VIEWED_CASE, row)
    outcome = _outcome_schema(context)
    labels = dict.fromkeys(outcome.positive, True) | dict.fromkeys(outcome.negative, False)
    return CaseView(
        score=next(each for each in scores if each.id == row.id),
        risk_of=row.risk_of or risk_of(schema),
        trained_on=row.trained_on,
        against_gate=bool(context.promotions().overridden(row.version)),
        thresholds=row.thresholds,
        inputs={n: cell for n in row.inputs if (cell := row.record.cells.get(n))},
        box=reviews.scored_box(row),
        has_outline=_has_outline(row),
        automatic=bool(row.outline and row.outline.automatic),
        report=report,
        scores=scores,
        reviews=tuple(Remark(what=r.kind, user=r.user, at=r.at) for r in reversed(reviewed)),
        diagnoses=tuple(Remark(what=d.label, user=d.user, at=d.at) for d in reversed(diagnoses)),
        outcome=outcome.outcome,
        labels={} if misfiled(row) else labels,
        following=following,
    )


def case_evidence(context: StudyContext, number: int) -> CaseEvidence:
    """Of that very score."""
    with context.read() as tx:
        row = _found(tx, number)
    with ExitStack() as stack:
        run = _with_services(context, stack)
        explanation = explain_score(run, row)
        frame = frame_of(load_version(run, row.version), row) if row.record.digests else None
    return CaseEvidence(frame, explanation.overlays, explanation.sections)


def confirm_outline(context: StudyContext, number: int) -> bool:
    """Returns whether that lifts the outliner's doubt, so that the next run scores the case."""
    row = _unchanged(context, number)
    if not _has_outline(row):
        raise InputError("This case has no outline that was measured, so none can be confirmed.")
    _review(context, row, ReviewKind.CONFIRMED, reviews.scored_box(row))
    _record(context, Action.CONFIRMED_OUTLINE, row)
    with suppress(InputError):  # The study's file cannot be read, and the next run will send.
        send_reports(context)
    return row.reason_code in DOUBTS


def redraw_box(context: StudyContext, number: int, box: Box) -> deployed_runs.Run:
    """Record a new box, and start the run that scores and delivers it."""
    from thyroflow.tasks.ultrasound.outline import from_box

    row, champion = _unchanged(context, number), context.promotions().require_champion()
    with ExitStack() as stack:
        frame = frame_of(load_version(_with_services(context, stack), champion), row)
    if frame is None:
        raise InputError(
            "Only a box on an ultrasound picture can be redrawn, and only while the picture that "
            "was scored is still there."
        )
    from_box(box, (frame.height, frame.width))
    if box == reviews.scored_box(row):
        raise InputError("That is the box that was scored. Move it, or confirm the outline.")
    _review(context, row, ReviewKind.REDRAWN, box)
    _record(context, Action.REDREW_BOX, row)
    return deployed_runs.start(context, "score")


def record_diagnosis(context: StudyContext, number: int, label: str) -> None:
    row, column = _unchanged(context, number), _outcome_schema(context).outcome
    cells = {"case_id": row.case_id, "patient_id": row.patient_id, column: label}
    if row.channel is Channel.DIRECT:
        # It may have been tried with several inputs. These are the ones that the person saw.
        cells = {
            n: row.record.cells.get(n, "") for n in row.inputs if n not in row.record.digests
        } | cells
    table = pd.DataFrame([cells])
    result = outcomes(context.study, table, actor=context.actor, home=context.home.path)
    if problems := [*result.unknown, *result.ambiguous, *["Choose a diagnosis."] * result.empty]:
        raise InputError(problems[0])
    _record(context, Action.RECORDED_DIAGNOSIS, row)


def score_case(context: StudyContext, cells: Mapping[str, str | float | None]) -> CaseScore:
    """Score one row as `score` does. Its files must lie where the nightly run may read."""
    champion = context.promotions().require_champion()
    table = pd.DataFrame([cells])
    with ExitStack() as stack:
        version = load_version(_with_services(context, stack), champion)
        _require_within_roots(context, version, table)
    (answer,) = score(context.study, table, home=context.home.path).table.itertuples()
    with context.read() as tx:
        history = score_histories(tx, {answer.case_id}).get(answer.case_id)
        if history is None or history.latest.patient_id != answer.patient_id:
            raise InputError(answer.reason)
        (kept,) = case_scores(tx, [history.latest], zone_or_utc(context))
    _record(context, Action.SCORED_CASE, history.latest)
    return kept


def _has_outline(row: ScoreRecord) -> bool:
    undrawn = row.reason_code in (ReasonCode.NO_NODULE, ReasonCode.NEEDS_OUTLINE)
    return bool(row.record.digests) and row.status is not Status.REJECTED and not undrawn


def _require_within_roots(
    context: StudyContext, version: LoadedVersion, table: pd.DataFrame
) -> None:
    def require(locations: Iterable[str]) -> None:
        if not all(within_roots(context.study.schedule, each) for each in locations):
            raise InputError("Give each file's full path, in the inbox or under data_roots.")

    cases = read_cases(table, version.schema, version.scorer.extractor, outcome=False)
    if len(cases) != 1:
        raise InputError("The case is empty. Give its cells by column.")
    # The cells first, so that not even a header is read outside the roots.
    require(cases[0].files.values())
    if located := version.extraction.locate(cases[0]).located:
        require(located.stamps)


def _with_services(context: StudyContext, stack: ExitStack) -> RunContext:
    """Outside a flow, since a look at a case is no run."""
    return RunContext(context, stack.enter_context(running(context.home, (), say)), stack)


def _outcome_schema(context: StudyContext) -> TableSchema:
    """As `outcomes` reads a diagnosis."""
    schema = context.version(context.promotions().champion).schema
    try:
        return scoring_schema(schema, context.study)
    except InputError:
        return schema


def _found(tx: StudyTransaction, number: int) -> ScoreRecord:
    if row := worklist.find_score(tx, number):
        return row
    raise UnknownCaseError(f"{tx.study} has no such case.")


def _present(tx: StudyTransaction, number: int) -> ScoreRecord:
    row = _found(tx, number)
    return worklist.present_score(tx, row.case_id, row.patient_id) or row


def _unchanged(context: StudyContext, number: int) -> ScoreRecord:
    """A decision holds only for the score that the person saw."""
    worklist.catch_up(context.ledger, context.name)
    with context.read() as tx:
        row = _present(tx, number)
    if row.id != number:
        raise InputError("This case has been scored again meanwhile. Open it, and look again.")
    return row


def _review(context: StudyContext, row: ScoreRecord, kind: ReviewKind, box: Box | None) -> None:
    review = Review(
        score=row.id,
        case_id=row.case_id,
        patient_id=row.patient_id,
        kind=kind,
        subject=reviews.subject_of(row.record),
        seen=reviews.box_of(row.record.cells),
        box=box,
        user=context.actor.name,
    )
    with context.write() as tx:
        reviews.add_review(tx, review)


def _record(context: StudyContext, action: Action, row: ScoreRecord) -> None:
    record_action(context.ledger, context.actor, action, study=context.name, score=row.id)
