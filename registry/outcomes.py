"""Diagnoses that arrived after their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from thyroflow.registry.actor import Actor
from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.orm import Json, StudyRow, now
from thyroflow.registry.score_history import histories_by_patient, score_histories
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.tables.outcomes import OutcomeRow, meaning_of
from thyroflow.tasks.tables.schema import TableSchema


class Diagnosis(StudyRow):
    """A correction is a later row."""

    __tablename__ = "outcomes"
    __table_args__ = (Index("ix_outcomes_case", "study", "case_id"),)
    id: Mapped[int] = mapped_column(primary_key=True, init=False)
    case_id: Mapped[str]
    column: Mapped[str]
    label: Mapped[str]
    outcome: Mapped[bool]
    """What the label meant when it was recorded."""
    source: Mapped[str]
    user: Mapped[str]
    at: Mapped[datetime]
    inputs: Mapped[dict[str, str] | None] = mapped_column(Json, default=None)
    """The model's inputs, as far as the table of diagnoses gave them."""
    retraction: Mapped[str | None] = mapped_column(default=None)
    """The reason, on a row that takes the case's outcome back."""


@dataclass
class OutcomeCounts:
    recorded: int = 0
    corrected: int = 0
    unchanged: int = 0
    empty: int = 0
    unknown: list[str] = field(default_factory=list)
    """A sentence for each row whose ID was never scored."""
    ambiguous: list[str] = field(default_factory=list)
    """Likewise for each row that could mean several cases, or whose two IDs disagree."""


def diagnoses(tx: StudyTransaction, column: str) -> dict[str, Diagnosis]:
    """By case ID, of those that were read from `column`."""
    return {row.case_id: row for row in tx.rows(Diagnosis, Diagnosis.column == column)}


def outcomes_for(tx: StudyTransaction, schema: TableSchema) -> dict[str, bool]:
    """By case ID, as a version reads them. A label new to it means what it did when recorded."""
    known = diagnoses(tx, schema.outcome)
    return {
        case: known[case].outcome if meaning is None else meaning
        for case, meaning in _meanings(known, schema).items()
    }


def _meanings(known: Mapping[str, Diagnosis], schema: TableSchema) -> dict[str, bool | None]:
    labels = {label: meaning_of(label, schema) for label in {row.label for row in known.values()}}
    return {case: labels[row.label] for case, row in known.items()}


def record_outcomes(
    tx: StudyTransaction, rows: Sequence[OutcomeRow], column: str, source: str, actor: Actor
) -> OutcomeCounts:
    counts = OutcomeCounts(empty=sum(row.outcome is None for row in rows))
    given: dict[str, OutcomeRow] = {}
    for row, case_id in _matched(tx, [row for row in rows if row.outcome is not None], counts):
        first = given.setdefault(case_id, row)
        if first.outcome != row.outcome:
            raise InputError(
                f"{first.place} and {row.place} give case {case_id} different outcomes. "
                "Keep the right one. Nothing was recorded."
            )
    known = {case: row.label for case, row in diagnoses(tx, column).items()}
    changed = {case: row for case, row in given.items() if known.get(case) != row.label}
    shared = {"column": column, "source": source, "user": actor.name, "at": now()}
    tx.add_all(
        Diagnosis,
        [
            shared | {"case_id": c, "label": r.label, "outcome": r.outcome}
            for c, r in changed.items()
        ],
    )
    counts.corrected = len(changed.keys() & known.keys())
    counts.recorded = len(changed) - counts.corrected
    counts.unchanged = len(given) - len(changed)
    return counts


def _matched(
    tx: StudyTransaction, rows: Sequence[OutcomeRow], counts: OutcomeCounts
) -> list[tuple[OutcomeRow, str]]:
    patients = {row.patient_id for row in rows if row.patient_id and not row.case_id}
    named = score_histories(tx, {row.case_id for row in rows if row.case_id})
    owner = {case: history.latest.patient_id for case, history in named.items()}
    cases_of = {}
    for patient, own in histories_by_patient(tx, patients).items():
        # A rejected row that was mended under a new name is not a second case.
        kept = [
            case
            for case, history in own.items()
            if history.owner or not history.rows[0].record.unnamed
        ]
        cases_of[patient] = kept or list(own)
        owner |= dict.fromkeys(own, patient)

    matched = []
    for row in rows:
        patient = row.patient_id or ""
        cases = [row.case_id] if row.case_id else cases_of[patient]
        if not cases or cases[0] not in owner:
            which = f"case {row.case_id}" if row.case_id else f"patient {patient}"
            counts.unknown.append(f"{row.place}: {which} was never scored.")
        elif len(cases) > 1:
            counts.ambiguous.append(
                f"{row.place}: patient {patient} has {len(cases)} cases. Give the case_id: "
                f"{', '.join(sorted(cases))}."
            )
        elif patient and owner[cases[0]] != patient:
            counts.ambiguous.append(
                f"{row.place}: case {cases[0]} was scored for patient {owner[cases[0]]}, "
                f"not {patient}."
            )
        else:
            matched.append((row, cases[0]))
    return matched


def diagnosed_scores(tx: StudyTransaction) -> list[ScoreRecord]:
    """Every version's rows for the diagnosed cases, but for rejections. The last one counts.

    Direct scores come first, since they may be what-ifs with inputs that the case does not have.
    """
    query = tx.select(ScoreRecord, ScoreRecord.status != Status.REJECTED)
    rows = tx.among(query, ScoreRecord.case_id, {row.case_id for row in tx.rows(Diagnosis)})
    return sorted(rows, key=lambda row: (row.channel is not Channel.DIRECT, row.id))


def diagnosed_cases(
    tx: StudyTransaction, schema: TableSchema
) -> list[tuple[ScoreRecord, bool | None]]:
    """Each diagnosed case's inputs and outcome: None if `schema` gives its label no meaning."""
    meanings = _meanings(diagnoses(tx, schema.outcome), schema)
    latest = {row.case_id: row for row in diagnosed_scores(tx) if row.channel is not Channel.SHADOW}
    return [(row, meanings.get(case)) for case, row in latest.items()]
