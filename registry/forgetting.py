"""Erasing one patient from a study's rows. A new table that names patients belongs here too."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy.orm import InstrumentedAttribute

from thyroflow.registry.alerts import AlertKind, AlertRecord
from thyroflow.registry.examinations import ExaminationRecord, InboxFile
from thyroflow.registry.folders import DeliveredBefore
from thyroflow.registry.identity import IdentityKey
from thyroflow.registry.inbox_rows import InboxTableRecord, erase_rows
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.linkage import erase_patient, identities_behind
from thyroflow.registry.orm import StudyRow
from thyroflow.registry.outcomes import Diagnosis
from thyroflow.registry.pacs_reports import PacsReport
from thyroflow.registry.predictions import PredictionRecord
from thyroflow.registry.promotion import Approval, Decision
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.reviews import forget_in_console
from thyroflow.registry.runs import RunRecord
from thyroflow.registry.score_history import score_histories
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.registry.splits import SplitRecord
from thyroflow.registry.study_events import EventKind, Patients, StudyEvent
from thyroflow.registry.versions import CohortSetAside, TrainedKey, VerdictRecord, all_verdicts
from thyroflow.tasks.scoring.score import Status

_STAND_IN = "[forgotten]"
_SHORTEST_NUMBER = 5
"""A shorter one in a sentence is more likely a row or a count than an ID."""


@dataclass
class Traces:
    """What the ledger held of a patient."""

    spellings: set[str] = field(default_factory=set)
    cases: set[str] = field(default_factory=set)
    records: list[CaseRecord] = field(default_factory=list)
    trained: set[int] = field(default_factory=set)
    judged: set[int] = field(default_factory=set)
    inbox_tables: set[str] = field(default_factory=set)
    """Relative to the inbox."""
    other_tables: set[str] = field(default_factory=set)
    cache_keys: set[str] = field(default_factory=set)
    reports: int = 0
    """That were sent to the PACS."""

    def add(self, record: CaseRecord) -> None:
        self.spellings.add(record.cells["patient_id"])
        self.records.append(record)

    @property
    def keys(self) -> set[IdentityKey]:
        named = {("patient", spelling) for spelling in self.spellings}
        return named | {key for record in self.records for key in record.identity.keys}


def knows(tx: StudyTransaction, patient: Patients) -> bool:
    """Whether the study has scored the patient, or had them in its cohort."""
    return bool(_spellings(tx, patient))


def erase(tx: StudyTransaction, patient: Patients, in_cohort: Collection[CaseRecord]) -> Traces:
    """`in_cohort` has the patient's rows of today, which alone say whose a trained image is."""
    traces = Traces(spellings=_spellings(tx, patient))
    for record in in_cohort:
        traces.add(record)
        traces.cases.add(record.cells["case_id"])
    for spelling in traces.spellings:
        forget_in_console(tx, spelling)
    _erase_examinations(tx, traces)
    _erase_scores(tx, traces)
    _erase_from_verdicts(tx, patient, traces)
    _erase_from_inbox_tables(tx, patient, traces)
    keys = traces.keys | {key for case in identities_behind(tx, traces.keys) for key in case.keys}
    erase_patient(tx, lambda each: each in patient, [key for kind, key in keys if kind == "image"])
    for kind, key in keys:
        trained = TrainedKey.kind == kind, TrainedKey.key == key
        traces.trained |= {row.version for row in tx.rows(TrainedKey, *trained)}
        tx.delete(TrainedKey, *trained)
        tx.delete(SplitRecord, SplitRecord.kind == kind, SplitRecord.key == key)
    tx.delete(PredictionRecord, PredictionRecord.patient_id.in_(traces.spellings))
    tx.delete(DeliveredBefore, DeliveredBefore.patient_id.in_(traces.spellings))
    voided = StudyEvent.kind == EventKind.VOIDED, StudyEvent.subject.in_(traces.cases)
    tx.update(StudyEvent, *voided, subject="")
    _erase_from_text(tx, traces.spellings | traces.cases)
    return traces


def _distinct(
    tx: StudyTransaction, table: type[StudyRow], column: InstrumentedAttribute[Any], *where: Any
) -> list[str]:
    query = tx.select(table, column.is_not(None), *where).with_only_columns(column)
    return list(tx.session.scalars(query.distinct()))


def _spellings(tx: StudyTransaction, patient: Patients) -> set[str]:
    ids = [
        *_distinct(tx, ScoreRecord, ScoreRecord.patient_id),
        *_distinct(tx, PredictionRecord, PredictionRecord.patient_id),
        *_distinct(tx, DeliveredBefore, DeliveredBefore.patient_id),
        *_distinct(tx, ExaminationRecord, ExaminationRecord.patient_id),
        *_distinct(tx, InboxFile, InboxFile.patient_id),
        *_distinct(tx, SplitRecord, SplitRecord.key, SplitRecord.kind == "patient"),
    ]
    return {each for each in ids if each in patient}


def _erase_examinations(tx: StudyTransaction, traces: Traces) -> None:
    theirs = PacsReport.patient_id.in_(traces.spellings)
    traces.reports = len(tx.rows(PacsReport, theirs, PacsReport.uid.is_not(None)))
    tx.delete(PacsReport, theirs)
    tx.delete(ExaminationRecord, ExaminationRecord.patient_id.in_(traces.spellings))
    tx.delete(InboxFile, InboxFile.patient_id.in_(traces.spellings))


def _erase_scores(tx: StudyTransaction, traces: Traces) -> None:
    theirs = ScoreRecord.patient_id.in_(traces.spellings)
    rows = tx.rows(ScoreRecord, theirs)
    for row in rows:
        traces.add(row.record)
        traces.cache_keys |= {row.cache_key} if row.cache_key else set()
        if row.channel is not Channel.SHADOW:
            inbox = row.channel is Channel.INBOX
            (traces.inbox_tables if inbox else traces.other_tables).add(row.source)
    # An ID that they were refused, as being another patient's, stays that patient's.
    own = {
        case
        for case, history in score_histories(tx, {row.case_id for row in rows}).items()
        if history.owner is None or history.owner in traces.spellings
    }
    traces.cases |= own
    traces.other_tables |= {row.source for row in tx.rows(Diagnosis, Diagnosis.case_id.in_(own))}
    tx.delete(Diagnosis, Diagnosis.case_id.in_(own))
    tx.delete(ScoreRecord, theirs)


def _erase_from_verdicts(tx: StudyTransaction, patient: Patients, traces: Traces) -> None:
    for verdict in all_verdicts(tx):
        if theirs := [case for case in verdict.cases if case.cells["patient_id"] in patient]:
            verdict.cases = [case for case in verdict.cases if case not in theirs]
            traces.judged.add(verdict.version)
            traces.other_tables |= {verdict.source} if verdict.source else set()
        for record in theirs:
            traces.add(record)
            traces.cases.add(record.cells["case_id"])


def _erase_from_inbox_tables(tx: StudyTransaction, patient: Patients, traces: Traces) -> None:
    records, tables = erase_rows(tx, patient)
    traces.inbox_tables |= tables
    for record in records:
        traces.add(record)


def _erase_from_text(tx: StudyTransaction, ids: Collection[str]) -> None:
    """Where an ID stands in a sentence or in a table's name."""
    telling = [
        name for name in ids if name and (len(name) >= _SHORTEST_NUMBER or not name.isdigit())
    ]
    if not telling:
        return
    names = "|".join(map(re.escape, sorted(telling, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)

    def without(text: str) -> str:
        return pattern.sub(_STAND_IN, text)

    def placed(record: CaseRecord) -> CaseRecord:
        return replace(record, place=without(record.place))

    for source in filter(pattern.search, _distinct(tx, ScoreRecord, ScoreRecord.source)):
        for row in tx.rows(ScoreRecord, ScoreRecord.source == source):
            row.record = placed(row.record)
    for verdict in all_verdicts(tx):
        if any(pattern.search(case.place) for case in verdict.cases):
            verdict.cases = list(map(placed, verdict.cases))
    for run in tx.rows(RunRecord):
        if any(pattern.search(text) for problem in run.problems for text in problem):
            run.problems = [(without(table), without(fault)) for table, fault in run.problems]
    for table in tx.rows(InboxTableRecord):
        if pattern.search(table.source):
            tx.session.delete(table)
    texts: list[tuple[type[StudyRow], InstrumentedAttribute[Any], list[Any]]] = [
        (ScoreRecord, ScoreRecord.source, []),
        (ScoreRecord, ScoreRecord.reason, [ScoreRecord.status != Status.SCORED]),
        (RunRecord, RunRecord.error, []),
        (Diagnosis, Diagnosis.source, []),
        (VerdictRecord, VerdictRecord.source, []),
        (Decision, Decision.reason, []),
        (Decision, Decision.note, []),
        (Diagnosis, Diagnosis.retraction, []),
        (Approval, Approval.reason, []),
        (CohortSetAside, CohortSetAside.reason, []),
        (StudyEvent, StudyEvent.reason, []),
        (AlertRecord, AlertRecord.key, [AlertRecord.kind == AlertKind.BROKEN_TABLE]),
    ]
    for owner, column, where in texts:
        for text in filter(pattern.search, _distinct(tx, owner, column, *where)):
            tx.update(owner, column == text, **{column.key: without(text)})
