"""A case without an ID keeps the one that was generated when it was first scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.scoring import LoadedVersion
from thyroflow.registry.score_history import histories_by_patient
from thyroflow.registry.snapshots import InputSnapshot
from thyroflow.tasks.core.case import Case


@dataclass(frozen=True)
class GeneratedIds:
    """A generated ID covers the whole row, so an edited remark would make a second case."""

    context: StudyContext
    version: LoadedVersion
    _known: dict[str, dict[str, InputSnapshot]] = field(default_factory=dict)
    """By patient, then by case: from the ledger, and from the tables seen so far."""

    def restore(self, table: Sequence[Case]) -> list[Case]:
        new = {case.patient_id for case in table if case.unnamed} - self._known.keys()
        with self.context.read() as tx:
            for patient, own in histories_by_patient(tx, new).items():
                self._known[patient] = {c: InputSnapshot.of(h.latest) for c, h in own.items()}
        taken = {case.case_id for case in table}
        return [self._restore(case, taken) if case.unnamed else case for case in table]

    def _restore(self, case: Case, taken: set[str]) -> Case:
        known, now = self._known[case.patient_id], self.version.snapshot(case)
        if case.case_id not in known:
            for case_id, earlier in known.items():
                if case_id not in taken and now.repeats(earlier):
                    taken.add(case_id)
                    return replace(case, case_id=case_id)
        known[case.case_id] = now
        return case
