"""Each case's present score, indexed so that a page of them costs the same in any ledger.

The entries are derived from the scores, and catch up with them when someone reads the worklist.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import InstrumentedAttribute, Mapped, mapped_column

from thyroflow.registry.ledger import Condition, Ledger, StudyTransaction
from thyroflow.registry.orm import Code, StudyRow
from thyroflow.registry.runs import RunRecord
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.text import folded
from thyroflow.tasks.scoring.score import Score, Status

_RUNS_PER_TRANSACTION = 20
# A search is a range of the index, which needs the order of code points.
_KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class CaseState(StrEnum):
    POSITIVE = "positive"
    NEGATIVE = "negative"
    REJECTED = "rejected"
    ABSTAINED = "abstained"
    VOIDED = "voided"


class WorklistEntry(StudyRow):
    __tablename__ = "worklist"
    __table_args__ = (
        sa.PrimaryKeyConstraint("study", "case_id", "patient_id"),
        sa.Index("ix_worklist_newest", "study", "score"),
        sa.Index("ix_worklist_night", "study", "at"),
        sa.Index("ix_worklist_risk", "study", "risk", "score"),
        sa.Index("ix_worklist_state", "study", "state", "score"),
        sa.Index("ix_worklist_state_risk", "study", "state", "risk", "score"),
        sa.Index("ix_worklist_case", "study", "case_key"),
        sa.Index("ix_worklist_patient", "study", "patient_key"),
    )
    case_id: Mapped[str]
    patient_id: Mapped[str]
    case_key: Mapped[str] = mapped_column(_KEY)
    patient_key: Mapped[str] = mapped_column(_KEY)
    score: Mapped[int] = mapped_column(
        sa.ForeignKey(ScoreRecord.id, ondelete="CASCADE"), index=True
    )
    delivered: Mapped[bool]
    """A score by hand may be a what-if, so it never displaces one that was delivered."""
    state: Mapped[CaseState] = mapped_column(Code(CaseState))
    risk: Mapped[float | None]
    at: Mapped[datetime]


_NOT_VOIDED = WorklistEntry.state != CaseState.VOIDED


class WorklistMark(StudyRow):
    """The last run whose scores are in the worklist."""

    __tablename__ = "worklist_marks"
    __table_args__ = (sa.PrimaryKeyConstraint("study"),)
    run: Mapped[int]


@dataclass(frozen=True)
class WorklistQuery:
    between: tuple[datetime, datetime] | None = None
    state: CaseState | None = None
    has_risk: bool | None = None
    """False gives the cases that still need one, so not those that were voided."""
    min_risk: float | None = None
    by_risk: bool = False
    """Highest first, and only the cases that have one. Otherwise the newest comes first."""
    search: str = ""
    """The start of a case's or a patient's ID, in any letter case."""


def catch_up(ledger: Ledger, study: str) -> None:
    """Enter the scores of the runs that have committed since the last call."""
    while True:
        with ledger.read(study) as tx:
            if not _new_runs(tx):
                return
        with ledger.write(study) as tx:
            for run in (runs := _new_runs(tx)):
                _enter(tx, run)
            if runs:
                tx.delete(WorklistMark)
                tx.add(WorklistMark(run=runs[-1]))


def present_scores(
    tx: StudyTransaction, query: WorklistQuery, *, skip: int, limit: int
) -> list[ScoreRecord]:
    entry = WorklistEntry
    ids = tx.select(entry, *_conditions(query)).with_only_columns(entry.score)
    if query.search:
        found = [
            *_starting_with(tx, ids, entry.case_key, query.search, skip + limit),
            *_starting_with(tx, ids, entry.patient_key, query.search, skip + limit),
        ]
        wanted = list(dict.fromkeys(found))[skip : skip + limit]
    else:
        order = [entry.risk, entry.score] if query.by_risk or query.min_risk else [entry.score]
        # With a night, adding 0 keeps the database from walking all of the index that is in order.
        ids = ids.order_by(*((each + 0 if query.between else each).desc() for each in order))
        wanted = list(tx.session.scalars(ids.offset(skip).limit(limit)))
    rows = {row.id: row for row in tx.among(sa.select(ScoreRecord), ScoreRecord.id, wanted)}
    return [rows[score] for score in wanted]


def present_score(tx: StudyTransaction, case_id: str, patient_id: str) -> ScoreRecord | None:
    entry = tx.session.get(WorklistEntry, (tx.study, case_id, patient_id))
    return tx.session.get_one(ScoreRecord, entry.score) if entry else None


def find_score(tx: StudyTransaction, score: int) -> ScoreRecord | None:
    """Never the challenger's, which nobody is given."""
    return tx.last(ScoreRecord, ScoreRecord.id == score, ScoreRecord.channel != Channel.SHADOW)


def following_score(tx: StudyTransaction, score: int) -> int | None:
    """Of the case below this one in the worklist."""
    earlier = tx.select(WorklistEntry, WorklistEntry.score < score)
    return tx.session.scalar(earlier.with_only_columns(sa.func.max(WorklistEntry.score)))


def count_without_risk(tx: StudyTransaction) -> int:
    query = tx.select(WorklistEntry, WorklistEntry.risk.is_(None), _NOT_VOIDED)
    return tx.session.scalar(query.with_only_columns(sa.func.count())) or 0


def cases_by_state(tx: StudyTransaction) -> dict[CaseState, int]:
    query = tx.select(WorklistEntry).with_only_columns(WorklistEntry.state, sa.func.count())
    counts = tx.session.execute(query.group_by(WorklistEntry.state))
    return dict.fromkeys(CaseState, 0) | dict(counts.all())


def neighbouring_times(
    tx: StudyTransaction, start: datetime, end: datetime
) -> tuple[datetime | None, datetime | None]:
    """When a listed case was last scored before `start`, and first scored from `end` on."""
    at = WorklistEntry.at
    before = tx.select(WorklistEntry, at < start).with_only_columns(sa.func.max(at))
    after = tx.select(WorklistEntry, at >= end).with_only_columns(sa.func.min(at))
    return tx.session.scalar(before), tx.session.scalar(after)


def state_of(score: Score) -> CaseState:
    if score.reason_code is ReasonCode.VOIDED:
        return CaseState.VOIDED
    if score.status is not Status.SCORED:
        return CaseState(score.status.value)
    return CaseState.POSITIVE if score.call else CaseState.NEGATIVE


def _conditions(query: WorklistQuery) -> list[Condition]:
    entry, found = WorklistEntry, list[Condition]()
    state: sa.ColumnElement[Any] = entry.state.expression
    risk = entry.risk.expression
    if query.between:
        found += [entry.at >= query.between[0], entry.at < query.between[1]]
    if query.between or query.search:
        # As expressions they have no index, which leaves the database the narrower one.
        state, risk = sa.cast(state, sa.Text), risk + 0
    if query.state:
        found.append(state == query.state.value)
    if query.has_risk is not None:
        found += [risk.is_not(None)] if query.has_risk else [risk.is_(None), _NOT_VOIDED]
    if query.min_risk or query.by_risk:
        found.append(risk >= (query.min_risk or 0))
    return found


def _starting_with(
    tx: StudyTransaction, ids: sa.Select[Any], key: InstrumentedAttribute[str], text: str, most: int
) -> Sequence[int]:
    start = folded(text)
    query = ids.where(key >= start, key < f"{start}\U0010ffff").order_by(key).limit(most)
    return tx.session.scalars(query).all()


def _new_runs(tx: StudyTransaction) -> Sequence[int]:
    """A run commits with its scores, under the study's lock, so none appears behind the mark."""
    mark = tx.last(WorklistMark)
    # `+ ""` keeps the database on the primary key, where the few new runs are the last.
    query = sa.select(RunRecord.id).where(
        RunRecord.id > (mark.run if mark else 0), RunRecord.study + "" == tx.study
    )
    return tx.session.scalars(query.order_by(RunRecord.id).limit(_RUNS_PER_TRANSACTION)).all()


def _enter(tx: StudyTransaction, run: int) -> None:
    s = ScoreRecord
    query = sa.select(
        s.id,
        s.case_id,
        s.patient_id,
        s.status,
        s.reason_code,
        s.risk,
        s.thresholds,
        s.channel,
        s.at,
    )
    rows = tx.session.execute(query.where(s.run == run, s.channel != Channel.SHADOW).order_by(s.id))
    entries = {
        (row.case_id, row.patient_id): {
            "study": tx.study,
            "case_id": row.case_id,
            "patient_id": row.patient_id,
            "case_key": folded(row.case_id),
            "patient_key": folded(row.patient_id),
            "score": row.id,
            "delivered": row.channel is Channel.INBOX,
            "state": state_of(
                Score("", "", row.status, "", row.risk, row.thresholds, row.reason_code)
            ),
            "risk": row.risk,
            "at": row.at,
        }
        for row in rows
    }
    if not entries:
        return
    connection = tx.session.connection()
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(WorklistEntry)
    upsert = insert.on_conflict_do_update(
        index_elements=["study", "case_id", "patient_id"],
        set_={key: insert.excluded[key] for key in ("score", "delivered", "state", "risk", "at")},
        where=insert.excluded.delivered | ~WorklistEntry.delivered,
    )
    connection.execute(upsert, list(entries.values()))
    _drop_mended(tx, run)


def _drop_mended(tx: StudyTransaction, run: int) -> None:
    """Drop the rejected rows that `run` has accepted under a corrected ID.

    Either the case has another patient now, or the same row of the patient has another case ID.
    """
    old, new = WorklistEntry, ScoreRecord
    for shared in (old.case_id == new.case_id, old.patient_id == new.patient_id):
        pairs = sa.select(new, old.score).where(
            new.run == run,
            new.channel == Channel.INBOX,
            new.status != Status.REJECTED,
            old.study == tx.study,
            shared,
            old.state == CaseState.REJECTED,
            old.score < new.id,
        )
        for accepted, score in tx.session.execute(pairs).all():
            rejected = tx.session.get_one(ScoreRecord, score)
            if _mends(accepted, rejected):
                tx.delete(WorklistEntry, WorklistEntry.score == score)


def _mends(accepted: ScoreRecord, rejected: ScoreRecord) -> bool:
    reused = rejected.reason_code is ReasonCode.REUSED_CASE_ID
    if accepted.case_id == rejected.case_id:
        return not reused
    # A table that is written anew each night has other cases in the same rows.
    id_at_fault = reused or rejected.record.unnamed
    return id_at_fault and accepted.record.place == rejected.record.place
