"""A study's cases with their present scores. It starts no server, and records who looked."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import BaseModel, BeforeValidator, Field

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.results import Result
from thyroflow.registry import worklist as stored
from thyroflow.registry.audit import Action, record_action
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.reviews import diagnoses_of, reviews_of
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.registry.worklist import CaseState, WorklistQuery
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.tables.output import csv_text

PAGE = 50
MOST_DOWNLOADED = 50_000

_UNSET = BeforeValidator(lambda value: None if value == "" else value)
Shown = Literal["scored", "positive", "negative", "no_risk", "rejected", "abstained", "voided"]


class Selection(BaseModel, frozen=True):
    """It names no patient, so it may stand in an address."""

    night: Annotated[
        Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 1, 1))] | None, _UNSET
    ] = None
    status: Annotated[Shown | None, _UNSET] = None
    min_risk: Annotated[Annotated[float, Field(ge=0, le=1)] | None, _UNSET] = None
    order: Literal["newest", "risk"] = "newest"
    page: int = Field(1, ge=1, le=100_000)


class CaseScore(Result):
    id: int
    """Stands for the case in addresses."""
    case_id: str
    patient_id: str
    status: str
    """`scored`, `rejected`, `abstained`, `voided`, or `withdrawn` if its version has been."""
    risk: float | None
    call: str | None
    threshold: float | None
    withdrawn_risk: float | None
    reason: str
    reason_code: str | None
    place: str
    """Its table and row."""
    version: int
    scored_at: datetime
    by_hand: bool
    outline: str | None
    """`confirmed` or `redrawn` by a reviewer, or `rescoring` while a new box awaits its score."""
    diagnosis: str | None


class Worklist(Result):
    cases: tuple[CaseScore, ...]
    more: bool
    """Whether there is another page."""
    earlier_night: date | None = None
    later_night: date | None = None


def worklist(context: StudyContext, selection: Selection, search: str = "") -> Worklist:
    """One page of cases. `search` is the start of a case's or a patient's ID."""
    query, zone = _query(context, selection, search), zone_or_utc(context)
    stored.catch_up(context.ledger, context.name)
    with context.read() as tx:
        rows = stored.present_scores(tx, query, skip=PAGE * (selection.page - 1), limit=PAGE + 1)
        cases = case_scores(tx, rows[:PAGE], zone)
        times = stored.neighbouring_times(tx, *query.between) if query.between else (None, None)
    _record(context, Action.LISTED_CASES, len(cases))
    earlier, later = (each and each.astimezone(zone).date() for each in times)
    return Worklist(cases=cases, more=len(rows) > PAGE, earlier_night=earlier, later_night=later)


def worklist_csv(context: StudyContext, selection: Selection) -> str:
    """Every page."""
    stored.catch_up(context.ledger, context.name)
    with context.read() as tx:
        query = _query(context, selection)
        if stored.present_scores(tx, query, skip=MOST_DOWNLOADED, limit=1):
            raise InputError(
                f"A download holds up to {MOST_DOWNLOADED:,} cases. Choose a night or a status."
            )
        rows = stored.present_scores(tx, query, skip=0, limit=MOST_DOWNLOADED)
        cases = case_scores(tx, rows, zone_or_utc(context))
    _record(context, Action.DOWNLOADED_CASES, len(cases))
    columns = [name for name in CaseScore.model_fields if name not in ("id", "withdrawn_risk")]
    return csv_text(pd.DataFrame([c.model_dump(mode="json") for c in cases], columns=columns))


def cases_without_risk(context: StudyContext) -> int:
    stored.catch_up(context.ledger, context.name)
    with context.read() as tx:
        return stored.count_without_risk(tx)


def case_scores(
    tx: StudyTransaction, rows: Sequence[ScoreRecord], zone: ZoneInfo
) -> tuple[CaseScore, ...]:
    case_ids, withdrawn = {row.case_id for row in rows}, PromotionHistory.of(tx).withdrawn
    reviews = reviews_of(tx, case_ids)
    labels = {each.case_id: each.label for each in diagnoses_of(tx, case_ids)}

    def outline(row: ScoreRecord) -> str | None:
        for last in reviews.get((row.case_id, row.patient_id), [])[-1:]:
            if last.score == row.id and last.overrules(row):
                return "rescoring"
            if last.covers(row):
                return last.kind
        return None

    return tuple(
        CaseScore(
            id=row.id,
            case_id=row.case_id,
            patient_id=row.patient_id,
            **_answer(row, withdrawn=row.version in withdrawn),
            reason=row.reason,
            reason_code=row.reason_code,
            place=row.record.place,
            version=row.version,
            scored_at=row.at.astimezone(zone),
            by_hand=row.channel is Channel.DIRECT,
            outline=outline(row),
            diagnosis=None if misfiled(row) else labels.get(row.case_id) or None,
        )
        for row in rows
    )


def zone_or_utc(context: StudyContext) -> ZoneInfo:
    """The ledger can still be read when the study's file cannot."""
    try:
        return zone_of(context.study)
    except InputError:
        return ZoneInfo("UTC")


def misfiled(row: ScoreRecord) -> bool:
    """Whether the case ID, and so its diagnosis, may be another patient's."""
    return row.reason_code in (ReasonCode.REUSED_CASE_ID, ReasonCode.VOIDED)


def _answer(row: ScoreRecord, *, withdrawn: bool) -> dict[str, Any]:
    nothing = dict.fromkeys(("risk", "call", "threshold", "withdrawn_risk"))
    if row.risk is None:
        return nothing | {"status": stored.state_of(row.score).value}
    if withdrawn:
        return nothing | {"status": "withdrawn", "withdrawn_risk": row.risk}
    return nothing | {
        "status": row.status.value,
        "risk": row.risk,
        "call": stored.state_of(row.score).value,
        "threshold": next(iter(row.thresholds.values())),
    }


def _query(context: StudyContext, selection: Selection, search: str = "") -> WorklistQuery:
    between, status = None, selection.status
    if night := selection.night:
        start = datetime.combine(night, time(), zone_or_utc(context))
        between = start, start + timedelta(days=1)
    has_risks = status in (None, "scored", "positive", "negative")
    return WorklistQuery(
        between=between,
        state=CaseState(status) if status and status in list(CaseState) else None,
        has_risk=has_risks if status in ("scored", "no_risk") else None,
        min_risk=selection.min_risk,
        by_risk=has_risks and selection.order == "risk",
        search=search.strip(),
    )


def _record(context: StudyContext, action: Action, cases: int) -> None:
    detail = f"{cases:,} case{'s' * (cases != 1)}"
    record_action(context.ledger, context.actor, action, detail, study=context.name)
