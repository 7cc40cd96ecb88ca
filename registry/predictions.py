"""Each version's risks for its own cohort: out of fold in training, and on the hold-out."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow


class Side(StrEnum):
    TRAINING = "training"
    HOLDOUT = "holdout"


@dataclass(frozen=True)
class Prediction:
    case_id: str
    patient_id: str
    split: Side
    outcome: bool
    risk: float | None
    """Before abstention."""
    thresholds: dict[str, float]
    """By rule; empty where the model abstains."""
    cells: dict[str, float | str | None]
    """Its row without paths, and with the covariates as the model read them."""
    cohort: str | None = None
    """The digest of the cohort whose verdict rests on this risk, if cross-validation gave it."""


class PredictionRecord(StudyRow):
    __tablename__ = "predictions"
    __table_args__ = (Index("ix_predictions_study", "study", "version"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    version: Mapped[int]
    case_id: Mapped[str]
    patient_id: Mapped[str]
    split: Mapped[Side] = mapped_column(Code(Side))
    outcome: Mapped[bool]
    risk: Mapped[float | None]
    thresholds: Mapped[dict[str, float]] = mapped_column(Json)
    cells: Mapped[dict[str, float | str | None]] = mapped_column(Json)
    cohort: Mapped[str | None]


def add_predictions(tx: StudyTransaction, version: int, rows: Sequence[Prediction]) -> None:
    tx.add_all(PredictionRecord, [{"version": version, **asdict(row)} for row in rows])


def predictions_of(tx: StudyTransaction, version: int) -> Sequence[PredictionRecord]:
    return tx.rows(PredictionRecord, PredictionRecord.version == version)


def cross_validated_on(
    tx: StudyTransaction, version: int, cohort: str
) -> Sequence[PredictionRecord]:
    """Empty, unless the version's verdict on that cohort came from cross-validation."""
    own = PredictionRecord.version == version, PredictionRecord.cohort == cohort
    return tx.rows(PredictionRecord, *own)
