"""The scores in the ledger."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields
from datetime import datetime
from enum import StrEnum

import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, undefer

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.runs import RunRecord
from thyroflow.tasks.core.case import Case, Origin, Value
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.outline import Outline
from thyroflow.tasks.scoring.score import Score, Status, examination_of


class Channel(StrEnum):
    INBOX = "inbox"
    """Delivered in the outbox."""
    DIRECT = "direct"
    """Asked for with a table."""
    SHADOW = "shadow"
    """The challenger's, which nobody is given."""


class ScoreRecord(StudyRow):
    __tablename__ = "scores"
    __table_args__ = (
        sa.Index("ix_scores_case", "study", "case_id"),
        sa.Index("ix_scores_patient", "study", "patient_id"),
        sa.Index("ix_scores_reason", "study", "reason_code"),
        sa.Index("ix_scores_version", "study", "version", "id"),
    )
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    run: Mapped[int] = mapped_column(sa.ForeignKey(RunRecord.id), index=True)
    version: Mapped[int]
    channel: Mapped[Channel] = mapped_column(Code(Channel))
    source: Mapped[str]
    saved: Mapped[float]
    again: Mapped[bool]
    case_id: Mapped[str]
    patient_id: Mapped[str]
    status: Mapped[Status] = mapped_column(Code(Status))
    reason: Mapped[str]
    reason_code: Mapped[ReasonCode | None] = mapped_column(Code(ReasonCode))
    risk: Mapped[float | None]
    raw_risk: Mapped[float | None]
    risk_of: Mapped[str] = mapped_column(server_default="")
    trained_on: Mapped[bool | None]
    rad_score: Mapped[float | None]
    eligible: Mapped[bool]
    cache_key: Mapped[str | None]
    thresholds: Mapped[dict[str, float]] = mapped_column(Json)
    inputs: Mapped[dict[str, str]] = mapped_column(Json)
    """The cells that the version read, with digests in place of paths."""
    record: Mapped[CaseRecord] = mapped_column(Json(CaseRecord))
    features: Mapped[dict[str, Value]] = mapped_column(Json, deferred=True)
    """With the covariates. Read them with `stored_values`."""
    at: Mapped[datetime]
    outline: Mapped[Outline | None] = mapped_column(Json(Outline | None), default=None)

    @property
    def accession_number(self) -> str:
        return examination_of(self.record.cells)[0]

    @property
    def study_uid(self) -> str:
        return examination_of(self.record.cells)[1]

    @property
    def origin(self) -> Origin:
        return Origin(self.source, self.saved, self.again)

    @property
    def score(self) -> Score:
        return Score(**{field.name: getattr(self, field.name) for field in fields(Score)})


def add_scores(
    tx: StudyTransaction,
    run: RunRecord,
    version: int,
    channel: Channel,
    scored: Sequence[tuple[Case, Score]],
    inputs_of: Callable[[Case], Mapping[str, str]],
) -> None:
    shared = {"run": run.id, "version": version, "channel": channel, "at": run.at}
    rows = [
        {
            **shared,
            **vars(case.origin),
            **vars(score),
            "eligible": not case.ineligible,
            "cache_key": case.cache_key,
            "inputs": inputs_of(case),
            "record": CaseRecord.of(case),
            "features": {**case.values, **case.features.values},
        }
        for case, score in scored
    ]
    tx.add_all(ScoreRecord, rows)


def stored_values(tx: StudyTransaction, score: ScoreRecord) -> dict[str, Value]:
    """The covariates and features from which a score was computed."""
    return tx.session.get_one(ScoreRecord, score.id).features


def scores_to_deliver(
    tx: StudyTransaction, run: RunRecord, withdrawn: Collection[int]
) -> list[ScoreRecord]:
    rows = tx.rows(ScoreRecord, ScoreRecord.run == run.id, ScoreRecord.channel == Channel.INBOX)
    # The next run replaces a withdrawn version's risks; nobody should get them first.
    return [row for row in rows if row.risk is None or row.version not in withdrawn]


def newest_score_id(tx: StudyTransaction, version: int) -> int | None:
    own = tx.select(ScoreRecord, ScoreRecord.version == version)
    return tx.session.scalar(own.with_only_columns(sa.func.max(ScoreRecord.id)))


def recent_scores(
    tx: StudyTransaction, version: int, *, runs: int, fewest: int, most: int
) -> Sequence[ScoreRecord]:
    """The new cases of a version's last `runs` nights, and earlier ones while they are too few."""
    nightly = ScoreRecord.channel != Channel.DIRECT
    own = tx.select(ScoreRecord, ScoreRecord.version == version, nightly, ~ScoreRecord.again)
    own = own.order_by(ScoreRecord.id.desc())
    seen: set[int] = set()
    count = 0
    for run in tx.session.scalars(own.with_only_columns(ScoreRecord.run).limit(most)).all():
        if run not in seen and len(seen) >= runs and count >= fewest:
            break
        seen.add(run)
        count += 1
    return tx.session.scalars(own.options(undefer(ScoreRecord.features)).limit(count)).all()


def rejected_since(
    tx: StudyTransaction, codes: Collection[ReasonCode], since: datetime
) -> Sequence[ScoreRecord]:
    """The inbox's rows that got no risk for one of these reasons."""
    runs = tx.select(RunRecord, RunRecord.at >= since).with_only_columns(RunRecord.id)
    recent = ScoreRecord.run.in_(runs), ScoreRecord.channel == Channel.INBOX
    return tx.rows(ScoreRecord, *recent, ScoreRecord.reason_code.in_(codes))


def cache_keys(tx: StudyTransaction) -> set[str]:
    query = tx.select(ScoreRecord).with_only_columns(ScoreRecord.cache_key)
    return {key for key in tx.session.scalars(query) if key}
