"""Each version's record: what it was trained on, and its verdicts."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from pathlib import PurePath
from typing import Any

from sqlalchemy import Index, PrimaryKeyConstraint, false
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.identity import IdentityKey
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Code, Json, StudyRow, now
from thyroflow.registry.records import CaseRecord
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.options import Limits, loosened
from thyroflow.tasks.evaluation.verdict import GateResult, Verdict
from thyroflow.tasks.tables.schema import TableSchema


class TrainedBy(StrEnum):
    TRAIN = "train"
    RETRAIN = "retrain"
    IMPORT = "import"
    EQUATION = "equation"
    RECALIBRATE = "recalibrate"


class VersionRecord(StudyRow):
    __tablename__ = "versions"
    __table_args__ = (PrimaryKeyConstraint("study", "number"),)
    number: Mapped[int]
    mlflow_run: Mapped[str]
    digest: Mapped[str]
    """Of its files in MLflow."""
    fingerprint: Mapped[str]
    """Of its settings and cases."""
    learner: Mapped[str]
    schema: Mapped[TableSchema] = mapped_column("layout", Json(TableSchema))
    extractor_revision: Mapped[int] = mapped_column(server_default="1")
    training_cases: Mapped[int]
    cause: Mapped[TrainedBy] = mapped_column(Code(TrainedBy))
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)
    has_applicability: Mapped[bool] = mapped_column(server_default=false(), default=False)
    recipe: Mapped[str | None] = mapped_column(default=None)
    """As `fingerprint`, without the seed and the settings that leave the model as it is."""
    same_as: Mapped[int | None] = mapped_column(default=None)
    """A withdrawn version whose risks it was found to repeat."""


class TrainedKey(StudyRow):
    __tablename__ = "trained"
    __table_args__ = (PrimaryKeyConstraint("study", "version", "kind", "key"),)
    version: Mapped[int]
    kind: Mapped[str]
    key: Mapped[str]


class VerdictRecord(StudyRow):
    """A version's verdict on one cohort."""

    __tablename__ = "verdicts"
    __table_args__ = (Index("ix_verdicts_study", "study"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    version: Mapped[int]
    cohort: Mapped[str]
    """A digest of its IDs and outcomes."""
    source: Mapped[str | None]
    """Its table; None for the hold-out."""
    separate_ids: Mapped[bool]
    cases: Mapped[list[CaseRecord]] = mapped_column(Json(list[CaseRecord]), deferred=True)
    """Read them with `judged_cases`."""
    champion: Mapped[int | None]
    """At the time."""
    extractor_revision: Mapped[int] = mapped_column(server_default="1")
    result: Mapped[GateResult] = mapped_column("judgement", Json(GateResult))
    limits: Mapped[dict[str, Any]] = mapped_column(Json)
    report: Mapped[str]
    """Relative to the home's reports."""
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)

    @property
    def on_holdout(self) -> bool:
        return self.source is None

    @property
    def table_name(self) -> str:
        return PurePath(self.source or "").name

    @property
    def where(self) -> str:
        """Without the table's name, so that Prefect and alerts may be told."""
        return "the hold-out" if self.on_holdout else f"cohort {self.cohort[:8]}"

    @property
    def failed(self) -> list[str]:
        return [check.name for check in self.result.checks if check.verdict is Verdict.FAIL]

    @property
    def loosened(self) -> str | None:
        return loosened(self.limits)

    def has_limits(self, limits: Mapping[str, Any]) -> bool:
        defaults, apart = Limits().model_dump(), {"approvals": 1}
        return {**defaults, **self.limits, **apart} == {**defaults, **limits, **apart}


class CohortSetAside(StudyRow):
    """A person's decision that a cohort's verdicts so far are no evidence."""

    __tablename__ = "cohorts_set_aside"
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    cohort: Mapped[str]
    last_verdict: Mapped[int]
    """A later validation on the cohort counts again."""
    reason: Mapped[str]
    user: Mapped[str]
    at: Mapped[datetime] = mapped_column(default_factory=now)


def all_versions(tx: StudyTransaction) -> Sequence[VersionRecord]:
    return tx.rows(VersionRecord)


def newest_version(tx: StudyTransaction) -> VersionRecord | None:
    return tx.last(VersionRecord)


def find_version(tx: StudyTransaction, number: int | None) -> VersionRecord:
    """That version, or by default the newest."""
    newest = newest_version(tx)
    if newest is None:
        raise InputError(f"{tx.study} has no version yet. Run thyroflow train.")
    version = newest if number is None else tx.last(VersionRecord, VersionRecord.number == number)
    if version is None:
        raise InputError(f"{tx.study} has no version {number}; its newest is {newest.number}.")
    return version


def add_version(
    tx: StudyTransaction,
    version: VersionRecord,
    trained: Collection[IdentityKey],
    verdict: VerdictRecord,
) -> None:
    """Together, so that no version is ever without its patients or its verdict."""
    tx.add(version)
    tx.add_all(TrainedKey, [{"version": version.number, "kind": k, "key": v} for k, v in trained])
    add_verdict(tx, verdict)


def add_verdict(tx: StudyTransaction, verdict: VerdictRecord) -> None:
    tx.add(verdict)


def trained_on(tx: StudyTransaction, version: int) -> set[IdentityKey]:
    return {(row.kind, row.key) for row in tx.rows(TrainedKey, TrainedKey.version == version)}


def all_verdicts(tx: StudyTransaction, version: int | None = None) -> Sequence[VerdictRecord]:
    """Oldest first, including those that a later one on the same cohort replaced."""
    return tx.rows(VerdictRecord, *([] if version is None else [VerdictRecord.version == version]))


def cohorts_set_aside(tx: StudyTransaction) -> Sequence[CohortSetAside]:
    return tx.rows(CohortSetAside)


def standing_verdicts(tx: StudyTransaction, version: int | None = None) -> list[VerdictRecord]:
    """The verdict that counts for each version on each cohort that is not set aside."""
    void = {row.cohort: row.last_verdict for row in cohorts_set_aside(tx)}
    standing: dict[tuple[int, str], VerdictRecord] = {}
    for verdict in all_verdicts(tx, version):
        key = verdict.version, verdict.cohort
        counts = verdict.on_holdout or verdict.id > void.get(verdict.cohort, 0)
        if counts and (key not in standing or _replaces(verdict, standing[key])):
            standing[key] = verdict
    return list(standing.values())


def current_verdicts(tx: StudyTransaction, version: int) -> list[VerdictRecord]:
    return standing_verdicts(tx, version)


def _replaces(later: VerdictRecord, earlier: VerdictRecord) -> bool:
    """Less evidence does not undo a failure. Losing to a former champion ends with its reign."""
    if not earlier.failed or (
        earlier.failed == ["champion"] and later.champion != earlier.champion
    ):
        return True
    if later.result.verdict is Verdict.INSUFFICIENT or later.separate_ids < earlier.separate_ids:
        return False
    unanswered = set(earlier.failed) & set(later.result.unmet) - set(later.failed)
    return later.result.cases >= earlier.result.cases and not unanswered


def judged_cases(tx: StudyTransaction, verdict: VerdictRecord) -> list[CaseRecord]:
    return tx.session.get_one(VerdictRecord, verdict.id).cases


def overall(verdicts: Sequence[VerdictRecord]) -> Verdict:
    """One pass is enough, unless the version fails anywhere."""
    found = {verdict.result.verdict for verdict in verdicts}
    if Verdict.FAIL in found:
        return Verdict.FAIL
    return Verdict.PASS if Verdict.PASS in found else Verdict.INSUFFICIENT


def deciding_verdict(tx: StudyTransaction, version: int) -> VerdictRecord:
    """The latest of the verdicts that make the version's overall one."""
    verdicts = current_verdicts(tx, version) or all_verdicts(tx, version)
    return [each for each in verdicts if each.result.verdict is overall(verdicts)][-1]


def loosened_for(tx: StudyTransaction, version: int | None) -> str | None:
    """A sentence, if a verdict that stands for a version was reached with looser limits."""
    verdicts = current_verdicts(tx, version) if version else ()
    return next(filter(None, (verdict.loosened for verdict in verdicts)), None)


def fits_revision(tx: StudyTransaction, version: int, revision: int) -> bool:
    """Whether a version was trained with this revision of its extractor, or has passed with it."""
    if find_version(tx, version).extractor_revision == revision:
        return True
    verdicts = current_verdicts(tx, version)
    return overall([v for v in verdicts if v.extractor_revision == revision]) is Verdict.PASS


def evaluation_count(tx: StudyTransaction, version: int, cohort: str, *, holdout: bool) -> int:
    """How many versions have been judged on a cohort, this one included."""
    same = [v for v in all_verdicts(tx) if (v.on_holdout if holdout else v.cohort == cohort)]
    return len({version, *(verdict.version for verdict in same)})
