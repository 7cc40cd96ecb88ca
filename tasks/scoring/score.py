"""What became of a case, and the output tables that say so."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import pandas as pd

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.outline import BOX, Outline
from thyroflow.tasks.core.text import header_key
from thyroflow.tasks.dicom.examination import ACCESSION_NUMBER, STUDY_UID
from thyroflow.tasks.scoring.feature_table import feature_names, feature_table
from thyroflow.tasks.tables.outcomes import YES
from thyroflow.tasks.tables.schema import TableSchema

_FIRST = ["case_id", "patient_id", "status", "reason"]


class Status(StrEnum):
    SCORED = "scored"
    REJECTED = "rejected"
    """The input is bad."""
    ABSTAINED = "abstained"
    """The model does not cover this case."""


@dataclass(frozen=True)
class Score:
    """One output row. Only a scored case has a risk and thresholds."""

    case_id: str
    patient_id: str
    status: Status
    reason: str = ""
    risk: float | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """By rule; the first one makes the call."""
    reason_code: ReasonCode | None = None
    """None for a scored case."""
    raw_risk: float | None = None
    """The model's risk before abstention. Monitoring reads it, and no output shows it."""
    risk_of: str = ""
    trained_on: bool | None = None
    """Whether the version was trained on this patient; None where no ledger can tell."""
    rad_score: float | None = None
    """Of a scored case, where the model is a nomogram with one."""
    outline: Outline | None = None
    """Where the version has an outliner. With a doubt, it is only the likeliest."""
    accession_number: str = ""
    study_uid: str = ""

    @property
    def waits(self) -> bool:
        return self.reason_code is not None and self.reason_code.waits

    @property
    def measured(self) -> bool:
        """Whether it has features."""
        code = self.reason_code
        return self.status is not Status.REJECTED and not (code and code.unmeasured)

    @property
    def calls(self) -> dict[str, bool]:
        if self.risk is None:
            return {}
        return {rule: self.risk >= threshold for rule, threshold in self.thresholds.items()}

    @property
    def call(self) -> bool | None:
        return next(iter(self.calls.values()), None)


def risk_of(schema: TableSchema) -> str:
    """Such as "diagnosis = papillary or follicular"."""
    positive = YES[:1] if schema.positive == YES else schema.positive
    return f"{schema.outcome} = {' or '.join(positive)}"


def count_by_status(scores: Iterable[Score]) -> dict[str, Any]:
    found = Counter(score.status for score in scores)
    return {status.value: found[status] for status in Status}


def score_table(scores: Sequence[Score], rules: Sequence[str]) -> pd.DataFrame:
    calls = [score.calls for score in scores]

    def called(rule: str) -> "pd.Series[str]":
        words = {True: "positive", False: "negative", None: None}
        return pd.Series([words[call.get(rule)] for call in calls], dtype="str")

    rows = [(s.case_id, s.patient_id, s.status.value, s.reason) for s in scores]
    table = pd.DataFrame(rows, columns=_FIRST, dtype="str")
    table["risk"] = pd.Series([score.risk for score in scores], dtype=float)
    table["call"] = called(rules[0])
    table["threshold"] = pd.Series(
        [s.thresholds.get(rules[0], math.nan) for s in scores], dtype=float
    )
    for rule in rules[1:]:
        table[f"call_{rule}"] = called(rule)
    table["reason_code"] = pd.Series(
        [s.reason_code and s.reason_code.value for s in scores], dtype="str"
    )
    table["risk_of"] = pd.Series([score.risk_of for score in scores], dtype="str")
    table["trained_on"] = pd.Series([score.trained_on for score in scores], dtype="boolean")
    if any(score.rad_score is not None for score in scores):
        table["rad_score"] = pd.Series([score.rad_score for score in scores], dtype=float)
    table = table.assign(**_outline_columns(scores))
    if any(score.accession_number or score.study_uid for score in scores):
        for name in (ACCESSION_NUMBER, STUDY_UID):
            table[name] = pd.Series([getattr(score, name) for score in scores], dtype="str")
    return table


def examination_of(cells: Mapping[str, str]) -> tuple[str, str]:
    """A case's accession number and study UID; empty where they are not known."""
    found = {header_key(name): cell for name, cell in cells.items()}
    return found.get(ACCESSION_NUMBER, ""), found.get(STUDY_UID, "")


def _outline_columns(scores: Sequence[Score]) -> "dict[str, pd.Series[Any]]":
    """An outline that is in doubt gives no box and no size, as it gives no risk."""
    outlines = [score.outline for score in scores]
    if not (unit := next((outline.unit for outline in outlines if outline), None)):
        return {}
    names = (*BOX, f"nodule_width_{unit}", f"nodule_height_{unit}")
    rows = [(*o.box, *o.size) if o and not o.doubt else [None] * len(names) for o in outlines]
    numbers = pd.DataFrame(rows, columns=names, dtype=float).round(1)
    kinds = pd.Series([outline and outline.kind for outline in outlines], dtype="str")
    return {"outline": kinds, **{name: numbers[name] for name in names}}


def with_version(table: pd.DataFrame, version: int | None, at: datetime) -> pd.DataFrame:
    """Later columns come last, so that a program which counts columns finds the earlier ones."""
    stamp = {"model_version": version, "scored_at": at.isoformat(timespec="seconds")}
    later = table.loc[:, "reason_code":]
    return table.drop(columns=later.columns).assign(**stamp).join(later)


def extraction_table(cases: Sequence[Case], covariates: pd.DataFrame) -> pd.DataFrame:
    rows = [
        (
            case.case_id,
            case.patient_id,
            "rejected" if case.problem else "extracted",
            case.problem or " ".join(case.features.notes),
        )
        for case in cases
    ]
    features = feature_table([case.features.values for case in cases], feature_names(cases))
    return pd.concat(
        [pd.DataFrame(rows, columns=_FIRST, dtype="str"), covariates, features], axis=1
    )
