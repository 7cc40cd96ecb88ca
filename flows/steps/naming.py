"""A case without an ID keeps the name that it was first scored under."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from thyroflow.flows.steps.extraction import Found
from thyroflow.flows.steps.scoring import Scoring
from thyroflow.registry.pasts import pasts_of_patients
from thyroflow.registry.statements import Statement


@dataclass(frozen=True)
class Naming:
    """A generated name covers the whole row, so an edited remark would make a second case."""

    scoring: Scoring
    _known: dict[str, dict[str, Statement]] = field(default_factory=dict)
    """By patient, then by case: from the ledger, and from the tables named so far."""

    def named(self, table: Sequence[Found]) -> list[Found]:
        cases = [found.measured.case for found in table]
        new = {case.patient_id for case in cases if case.unnamed} - self._known.keys()
        with self.scoring.session.desk.read() as book:
            for patient, own in pasts_of_patients(book, new).items():
                self._known[patient] = {name: Statement.of(p.latest) for name, p in own.items()}
        taken = {case.case_id for case in cases}
        return [self._named(f, taken) if f.measured.case.unnamed else f for f in table]

    def _named(self, found: Found, taken: set[str]) -> Found:
        case = found.measured.case
        known, now = self._known[case.patient_id], self.scoring.statement(found.measured)
        if case.case_id not in known:
            for name, earlier in known.items():
                if name not in taken and now.repeats(earlier):
                    taken.add(name)
                    renamed = replace(found.measured, case=replace(case, case_id=name))
                    return replace(found, measured=renamed)
        known[case.case_id] = now
        return found
