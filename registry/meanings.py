"""Whether two versions mean the same by their outcome and their columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from thyroflow.registry.ledger import StudyTransaction
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.versions import all_verdicts, find_version, judged_cases
from thyroflow.tasks.core.text import header_key, listed
from thyroflow.tasks.tables.outcomes import meaning_of
from thyroflow.tasks.tables.quantities import quantity
from thyroflow.tasks.tables.schema import TableSchema

_FEWEST = 5
_CORRECTED_SHARE = 0.2
"""Reviews correct fewer diagnoses than this. More, and the column was coded anew."""
_SAME_FACTOR = 0.1
"""On the log scale. It leaves room for a converted column that was rounded."""


@dataclass(frozen=True)
class Meaning:
    """How a cohort was read, with some of its cases to show what its cells held."""

    schema: TableSchema
    cases: Sequence[CaseRecord]

    @classmethod
    def of_version(cls, tx: StudyTransaction, version: int) -> Self:
        first = all_verdicts(tx, version)[0]
        # Another site's patient 7 is not ours.
        cases = () if first.separate_ids else judged_cases(tx, first)
        return cls(find_version(tx, version).schema, cases)

    def other_outcome(self, earlier: Self) -> str | None:
        """How the outcome differs from the earlier one, if it does."""
        now, then = self.schema, earlier.schema
        if header_key(now.outcome) != header_key(then.outcome):
            return f"the outcome is {now.outcome}, not {then.outcome}"
        positive = {meaning_of(label, then) for label in now.positive}
        negative = {meaning_of(label, then) for label in now.negative}
        if False in positive or True in negative or (then.positive and True not in positive):
            return f"positive is {listed(now.positive)}, not {listed(then.positive)}"
        pairs = list(self._pairs(earlier))
        changed = sum(new.outcome != old.outcome for new, old in pairs)
        if changed >= _FEWEST and changed > _CORRECTED_SHARE * len(pairs):
            return f"{changed} of {len(pairs)} cases have the other outcome in {now.outcome}"
        return None

    def same_diagnoses(self, earlier: Self) -> bool:
        """Whether both predict one thing, though its column or its labels may have new names."""
        agree = [new.outcome == old.outcome for new, old in self._pairs(earlier)]
        return not self.other_outcome(earlier) or (len(agree) >= _FEWEST and all(agree))

    def factors(self, earlier: Self) -> dict[str, float]:
        """The columns in another unit: what the same cases' values were multiplied by."""
        pairs, found = list(self._pairs(earlier)), {}
        for name in self.schema.needed:
            if name in self.schema.categorical:
                continue
            values = [(number_in(new, name), number_in(old, name)) for new, old in pairs]
            ratios = np.log([new / old for new, old in values if new * old > 0])
            if len(ratios) < _FEWEST or abs(middle := np.median(ratios)) < _SAME_FACTOR:
                continue
            if np.mean(np.abs(ratios - middle) < _SAME_FACTOR) > 0.5:
                found[name] = float(np.exp(middle))
        return found

    def differs_from(self, earlier: Self) -> str | None:
        """Why versions with these two meanings cannot be given one table and be compared."""
        factors = self.factors(earlier)
        units = (
            f"{name} is {factors[name]:.3g} times as large"
            for name in earlier.schema.needed
            if name in factors
        )
        return self.other_outcome(earlier) or listed(units) or None

    def _pairs(self, earlier: Self) -> Iterator[tuple[CaseRecord, CaseRecord]]:
        """By patient where each has one case, as a case without an ID is named by its cells."""
        then = _by_name(earlier.cases)
        return ((case, then[name]) for name, case in _by_name(self.cases).items() if name in then)


def number_in(case: CaseRecord, column: str) -> float:
    """NaN for a blank, a text or a missing column."""
    found = quantity(case.cells.get(column, ""))
    return found.number.value if found else np.nan


def _by_name(cases: Sequence[CaseRecord]) -> dict[tuple[str, str], CaseRecord]:
    named: dict[tuple[str, str], list[CaseRecord]] = {}
    for case in cases:
        name = case.cells["patient_id"], "" if case.unnamed else case.cells["case_id"]
        named.setdefault(name, []).append(case)
    return {name: alike[0] for name, alike in named.items() if len(alike) == 1}
