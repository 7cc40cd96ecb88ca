"""Diagnoses that arrived after their scores."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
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
from thyroflow.tasks.tables.labels import label_key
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
    not_for_training: list[str] = field(default_factory=list)
    """Likewise for each case that was scored by hand, and whose real inputs are in doubt."""


def diagnoses(tx: StudyTransaction, column: str) -> dict[str, Diagnosis]:
    """By case ID, of those that were read from `column`."""
    latest = {row.case_id: row for row in tx.rows(Diagnosis, Diagnosis.column == column)}
    return {case: row for case, row in latest.items() if row.retraction is None}


def retractions(tx: StudyTransaction) -> Sequence[Diagnosis]:
    return tx.rows(Diagnosis, Diagnosis.retraction.is_not(None))


def retract_outcome(tx: StudyTransaction, case_id: str, actor: Actor, reason: str) -> Diagnosis:
    """Take back a case's outcome, under whichever columns it has one. Returns the latest."""
    latest = {row.column: row for row in tx.rows(Diagnosis, Diagnosis.case_id == case_id)}
    standing = [row for row in latest.values() if row.retraction is None]
    if not standing:
        raise InputError(
            f"Case {case_id} has no recorded outcome. One that is in the cohort's table is "
            "taken back by emptying its cell there."
        )
    shared = {"case_id": case_id, "label": "", "outcome": False, "source": "", "retraction": reason}
    tx.add_all(
        Diagnosis,
        [shared | {"column": row.column, "user": actor.name, "at": now()} for row in standing],
    )
    return max(standing, key=lambda row: row.id)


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
    tx: StudyTransaction,
    rows: Sequence[OutcomeRow],
    column: str,
    source: str,
    actor: Actor,
    inputs: Mapping[str, dict[str, str]] | None = None,
) -> OutcomeCounts:
    """`inputs` are the model's inputs that the table gives too, by each row's place."""
    counts = OutcomeCounts(empty=sum(row.outcome is None for row in rows))
    given: dict[str, OutcomeRow] = {}
    for row, case_id in _matched(tx, [row for row in rows if row.outcome is not None], counts):
        first = given.setdefault(case_id, row)
        if first.outcome != row.outcome:
            raise InputError(
                f"{first.place} and {row.place} give case {case_id} different outcomes. "
                "Keep the right one. Nothing was recorded."
            )
    known, cells = (
        diagnoses(tx, column),
        {c: (inputs or {}).get(r.place) or None for c, r in given.items()},
    )
    changed = {
        case: row
        for case, row in given.items()
        if case not in known
        or known[case].label != row.label
        or cells[case] not in (None, known[case].inputs)
    }
    shared = {"column": column, "source": source, "user": actor.name, "at": now()}
    tx.add_all(
        Diagnosis,
        [
            shared
            | {
                "case_id": c,
                "label": r.label,
                "outcome": r.outcome,
                "inputs": cells[c] or (known[c].inputs if c in known else None),
            }
            for c, r in changed.items()
        ],
    )
    counts.recorded = len(given.keys() - known.keys())
    counts.corrected = sum(c in known and known[c].label != row.label for c, row in given.items())
    counts.unchanged = len(given) - counts.recorded - counts.corrected
    counts.not_for_training = [
        f"{given[case].place}: case {case} is not used for training or live performance, as it "
        "was scored only by hand, and with other inputs too. Score its real inputs, and give them "
        "beside the outcome."
        for case, rows in _real_scores(tx, given).items()
        if not rows
    ]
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
    """Every version's rows for the diagnosed cases, but for rejections and what-ifs.

    The last one counts.
    """
    return _in_order(_real_scores(tx))


def diagnosed_cases(
    tx: StudyTransaction, schema: TableSchema
) -> tuple[list[tuple[ScoreRecord, bool | None]], int]:
    """Each diagnosed case's inputs and outcome: None if `schema` gives its label no meaning.

    Also returns the number of cases whose real inputs are in doubt.
    """
    meanings, real = _meanings(diagnoses(tx, schema.outcome), schema), _real_scores(tx)
    latest = {row.case_id: row for row in _in_order(real) if row.channel is not Channel.SHADOW}
    return [(row, meanings.get(case)) for case, row in latest.items()], len(real) - len(latest)


def _in_order(by_case: Mapping[str, Sequence[ScoreRecord]]) -> list[ScoreRecord]:
    rows = (row for own in by_case.values() for row in own)
    return sorted(rows, key=lambda row: (row.channel is not Channel.DIRECT, row.id))


def _real_scores(
    tx: StudyTransaction, cases: Collection[str] | None = None
) -> dict[str, list[ScoreRecord]]:
    """For each diagnosed case that has a score which is no rejection."""
    recorded = defaultdict[str, list[Diagnosis]](list)
    for row in tx.rows(Diagnosis):
        recorded[row.case_id] = [] if row.retraction is not None else [*recorded[row.case_id], row]
    wanted = {case for case, own in recorded.items() if own and (cases is None or case in cases)}
    scores = defaultdict[str, list[ScoreRecord]](list)
    query = tx.select(ScoreRecord, ScoreRecord.status != Status.REJECTED)
    for score in sorted(tx.among(query, ScoreRecord.case_id, wanted), key=lambda row: row.id):
        scores[score.case_id].append(score)
    return {case: _without_what_ifs(own, recorded[case]) for case, own in scores.items()}


def _without_what_ifs(scores: list[ScoreRecord], recorded: list[Diagnosis]) -> list[ScoreRecord]:
    """The inbox's rows are real. One scored by hand is if the outcome was recorded against it:
    with its inputs beside the outcome, or when the case had no others. A correction of the label
    does not move it to a later what-if."""
    fed = [row for row in scores if row.channel is not Channel.DIRECT]
    by_hand = [row for row in scores if row.channel is Channel.DIRECT]
    if fed:
        real = [row for row in fed if row.channel is Channel.INBOX][-1:]
    elif stated := recorded[-1].inputs:
        real = [row for row in by_hand if _agree(row.record.cells, stated)]
    else:
        real = [row for row in by_hand if row.at <= recorded[0].at]
    if not (real and all(_agree(row.inputs, real[0].inputs) for row in real)):
        return fed
    return [*(row for row in by_hand if _agree(row.inputs, real[0].inputs)), *fed]


def _agree(one: Mapping[str, str], other: Mapping[str, str]) -> bool:
    shared = one.keys() & other.keys()
    return all(one[n] == other[n] or label_key(one[n]) == label_key(other[n]) for n in shared)
