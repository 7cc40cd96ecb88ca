"""What a case was given before."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.records import Record
from thyroflow.registry.schema import scores
from thyroflow.registry.scores import Channel, without_features
from thyroflow.tasks.scoring.score import Status


@dataclass(frozen=True)
class Past:
    """The rows under one case ID, oldest first, without the challenger's."""

    rows: Sequence[Row] = ()

    @property
    def owner(self) -> str | None:
        """Whose case it is. A rejected row may have had a wrong ID, and claims nothing."""
        return next((r.patient_id for r in self.rows if r.status != Status.REJECTED), None)

    @property
    def unnamed(self) -> bool:
        """Whether the ID was generated."""
        return Record.from_json(self.rows[0].record).unnamed

    @property
    def latest(self) -> Row:
        """Never the refusal of another patient who was given the same ID."""
        owner = self.owner
        return next(row for row in reversed(self.rows) if owner in (None, row.patient_id))

    def delivered(self, patient_id: str | None) -> list[Row]:
        return [r for r in self.rows if r.channel == Channel.INBOX and r.patient_id == patient_id]

    def to_score_again(self, withdrawn: Collection[int]) -> Row | None:
        """If someone holds a risk by a withdrawn version, the row whose inputs replace it.

        The inbox's inputs come first, since a table that was scored directly may be a trial.
        """
        held = [*self.delivered(self.owner)[-1:], self.latest]
        if any(row.version in withdrawn and row.status == Status.SCORED for row in held):
            return next(row for row in held if row.status != Status.REJECTED)
        return None


def pasts(book: Book, case_ids: set[str]) -> dict[str, Past]:
    """Of those IDs that have one."""
    query = without_features(book, scores.c.channel != Channel.SHADOW)
    rows = defaultdict[str, list[Row]](list)
    for row in sorted(book.among(query, scores.c.case_id, case_ids), key=lambda row: row.id):
        rows[row.case_id].append(row)
    return {case_id: Past(own) for case_id, own in rows.items()}


def pasts_of_patients(book: Book, patient_ids: set[str]) -> dict[str, dict[str, Past]]:
    """By patient, then by case ID."""
    query = book.select(scores).with_only_columns(scores.c.case_id)
    case_ids = {row.case_id for row in book.among(query, scores.c.patient_id, patient_ids)}
    found = defaultdict[str, dict[str, Past]](dict)
    for case_id, past in pasts(book, case_ids).items():
        found[past.latest.patient_id][case_id] = past
    return {patient: found[patient] for patient in patient_ids}


def to_score_again(book: Book, withdrawn: Collection[int]) -> list[Row]:
    query = book.select(scores, scores.c.version.in_(withdrawn)).with_only_columns(scores.c.case_id)
    found = pasts(book, {row.case_id for row in book.all(query)}).values()
    rows = [row for past in found if (row := past.to_score_again(withdrawn))]
    return sorted(rows, key=lambda row: row.id)
