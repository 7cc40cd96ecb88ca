"""Diagnoses that arrived after their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from thyroflow.registry import schema
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.pasts import pasts, pasts_of_patients
from thyroflow.registry.records import Record
from thyroflow.registry.scores import Channel, without_features
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.tables.outcomes import OutcomeRow, meaning_of
from thyroflow.tasks.tables.schema import TableSchema

_scores = schema.scores


@dataclass
class Joined:
    recorded: int = 0
    corrected: int = 0
    unchanged: int = 0
    empty: int = 0
    unknown: list[str] = field(default_factory=list)
    """A sentence for each row whose ID was never scored."""
    ambiguous: list[str] = field(default_factory=list)
    """Likewise for each row that could mean several cases, or whose two IDs disagree."""


def diagnoses(book: Book, column: str) -> dict[str, Row]:
    """By case ID, of those that were read from `column`. A correction is a later row."""
    rows = book.rows(schema.outcomes, schema.outcomes.c.column == column)
    return {row.case_id: row for row in rows}


def outcomes_for(book: Book, layout: TableSchema) -> dict[str, bool]:
    """By case ID, as a version reads them. A label new to it means what it did when recorded."""
    known = diagnoses(book, layout.outcome)
    return {
        case: known[case].outcome if meaning is None else meaning
        for case, meaning in _meanings(known, layout).items()
    }


def _meanings(known: Mapping[str, Row], layout: TableSchema) -> dict[str, bool | None]:
    labels = {label: meaning_of(label, layout) for label in {row.label for row in known.values()}}
    return {case: labels[row.label] for case, row in known.items()}


def record_outcomes(book: Book, rows: Sequence[OutcomeRow], column: str, source: str) -> Joined:
    joined = Joined(empty=sum(row.outcome is None for row in rows))
    given: dict[str, OutcomeRow] = {}
    for row, case_id in _matched(book, [row for row in rows if row.outcome is not None], joined):
        first = given.setdefault(case_id, row)
        if first.outcome != row.outcome:
            raise InputError(
                f"{first.place} and {row.place} give case {case_id} different outcomes. "
                "Keep the right one. Nothing was recorded."
            )
    known = {case: row.label for case, row in diagnoses(book, column).items()}
    news = {case: row for case, row in given.items() if known.get(case) != row.label}
    shared = {"column": column, "source": source}
    book.add_all(
        schema.outcomes,
        [shared | {"case_id": c, "label": r.label, "outcome": r.outcome} for c, r in news.items()],
    )
    joined.corrected = len(news.keys() & known.keys())
    joined.recorded = len(news) - joined.corrected
    joined.unchanged = len(given) - len(news)
    return joined


def _matched(
    book: Book, rows: Sequence[OutcomeRow], joined: Joined
) -> list[tuple[OutcomeRow, str]]:
    patients = {row.patient_id for row in rows if row.patient_id and not row.case_id}
    named = pasts(book, {row.case_id for row in rows if row.case_id})
    owner = {case: past.latest.patient_id for case, past in named.items()}
    cases_of = {}
    for patient, own in pasts_of_patients(book, patients).items():
        # A rejected row that was mended under a new name is not a second case.
        kept = [case for case, past in own.items() if past.owner or not past.unnamed]
        cases_of[patient] = kept or list(own)
        owner |= dict.fromkeys(own, patient)

    matched = []
    for row in rows:
        patient = row.patient_id or ""
        cases = [row.case_id] if row.case_id else cases_of[patient]
        if not cases or cases[0] not in owner:
            which = f"case {row.case_id}" if row.case_id else f"patient {patient}"
            joined.unknown.append(f"{row.place}: {which} was never scored.")
        elif len(cases) > 1:
            joined.ambiguous.append(
                f"{row.place}: patient {patient} has {len(cases)} cases. Give the case_id: "
                f"{', '.join(sorted(cases))}."
            )
        elif patient and owner[cases[0]] != patient:
            joined.ambiguous.append(
                f"{row.place}: case {cases[0]} was scored for patient {owner[cases[0]]}, "
                f"not {patient}."
            )
        else:
            matched.append((row, cases[0]))
    return matched


def diagnosed_scores(book: Book) -> list[Row]:
    """Every version's rows for the diagnosed cases, but for rejections. The last one counts.

    Direct scores come first, since they may be trials of inputs that the case does not have.
    """
    query = without_features(book, _scores.c.status != Status.REJECTED)
    rows = book.among(query, _scores.c.case_id, {row.case_id for row in book.rows(schema.outcomes)})
    return sorted(rows, key=lambda row: (row.channel != Channel.DIRECT, row.id))


def diagnosed_records(book: Book, layout: TableSchema) -> list[Record]:
    """Each diagnosed case's inputs. It has no outcome if `layout` gives its label no meaning."""
    meanings = _meanings(diagnoses(book, layout.outcome), layout)
    latest = {row.case_id: row for row in diagnosed_scores(book) if row.channel != Channel.SHADOW}
    return [
        replace(Record.from_json(row.record), outcome=meanings.get(case))
        for case, row in latest.items()
    ]
