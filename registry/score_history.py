"""The scores that a case was given before."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.scores import Channel, ScoreRecord
from thyroflow.tasks.scoring.score import Status


@dataclass(frozen=True)
class ScoreHistory:
    """The rows under one case ID, oldest first, without the challenger's."""

    rows: Sequence[ScoreRecord] = ()

    @property
    def owner(self) -> str | None:
        """The patient whose case it is. A rejected row may have had a wrong ID, so is ignored."""
        return next((r.patient_id for r in self.rows if r.status is not Status.REJECTED), None)

    @property
    def latest(self) -> ScoreRecord:
        """Never the rejection of another patient who was given the same case ID."""
        owner = self.owner
        return next(row for row in reversed(self.rows) if owner in (None, row.patient_id))

    def delivered(self, patient_id: str | None) -> list[ScoreRecord]:
        return [r for r in self.rows if r.channel is Channel.INBOX and r.patient_id == patient_id]

    def to_replace(self, withdrawn: Collection[int]) -> ScoreRecord | None:
        """If someone holds a risk by a withdrawn version, the row whose inputs are scored again.

        The inbox's inputs come first, since a table that was scored directly may be a what-if.
        """
        held = [*self.delivered(self.owner)[-1:], self.latest]
        if any(row.version in withdrawn and row.status is Status.SCORED for row in held):
            return next(row for row in held if row.status is not Status.REJECTED)
        return None


def score_histories(tx: StudyTransaction, case_ids: Collection[str]) -> dict[str, ScoreHistory]:
    """Of those IDs that have one."""
    query = tx.select(ScoreRecord, ScoreRecord.channel != Channel.SHADOW)
    rows = defaultdict[str, list[ScoreRecord]](list)
    for row in sorted(tx.among(query, ScoreRecord.case_id, case_ids), key=lambda row: row.id):
        rows[row.case_id].append(row)
    return {case_id: ScoreHistory(own) for case_id, own in rows.items()}


def histories_by_patient(
    tx: StudyTransaction, patient_ids: Collection[str]
) -> dict[str, dict[str, ScoreHistory]]:
    """By patient, then by case ID."""
    query = tx.select(ScoreRecord).with_only_columns(ScoreRecord.case_id)
    case_ids = set(tx.among(query, ScoreRecord.patient_id, patient_ids))
    found = defaultdict[str, dict[str, ScoreHistory]](dict)
    for case_id, history in score_histories(tx, case_ids).items():
        found[history.latest.patient_id][case_id] = history
    return {patient: found[patient] for patient in patient_ids}


def scores_to_replace(tx: StudyTransaction, withdrawn: Collection[int]) -> list[ScoreRecord]:
    query = tx.select(ScoreRecord).with_only_columns(ScoreRecord.case_id)
    histories = score_histories(tx, set(tx.among(query, ScoreRecord.version, withdrawn)))
    rows = [row for history in histories.values() if (row := history.to_replace(withdrawn))]
    return sorted(rows, key=lambda row: row.id)


def cases_without_risk(tx: StudyTransaction) -> set[str]:
    """The IDs of the cases whose latest row in the outbox has none."""
    inbox = ScoreRecord.channel == Channel.INBOX
    query = tx.select(ScoreRecord, inbox, ScoreRecord.status != Status.SCORED)
    once = set(tx.session.scalars(query.with_only_columns(ScoreRecord.case_id)))
    return {
        case_id
        for case_id, history in score_histories(tx, once).items()
        for patient in {row.patient_id for row in history.rows}
        if any(row.status is not Status.SCORED for row in history.delivered(patient)[-1:])
    }
