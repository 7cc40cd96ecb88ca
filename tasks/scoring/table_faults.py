"""A fault that shows in many rows of a table is in the others too, where it does not show."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.scoring.coverage import IMAGE, Doubt, Finding

_SHARE = 0.15
"""Several times what applicability turns away from an ordinary table."""
_PATIENTS = 3


def with_table_faults(
    cases: Sequence[Case], findings: Sequence[Finding], usual_distance: float
) -> list[Finding]:
    """`findings` has one entry a case. Those that are tried again are judged apart."""
    tables = defaultdict[tuple[str, bool], list[int]](list)
    for row, case in enumerate(cases):
        tables[case.origin.source, case.origin.again].append(row)
    judged = list(findings)
    for rows in tables.values():
        own = [(cases[row], findings[row]) for row in rows]
        for column, doubt in _faults(own, usual_distance).items():
            for row in rows:
                if not judged[row].doubts and _has(cases[row], column):
                    judged[row] = replace(judged[row], doubts=(doubt,))
    return judged


def _faults(table: Sequence[tuple[Case, Finding]], usual_distance: float) -> dict[str, Doubt]:
    doubted = defaultdict[str, list[Case]](list)
    for case, finding in table:
        for column in {doubt.column for doubt in finding.doubts if doubt.column is not None}:
            doubted[column].append(case)
    faults = {}
    for column, cases in sorted(doubted.items(), key=lambda pair: (-len(pair[1]), pair[0])):
        filled = sum(_has(case, column) for case, _ in table)
        if len(cases) < _SHARE * filled or len({case.patient_id for case in cases}) < _PATIENTS:
            continue
        many = f"{len(cases):,} of the {filled:,} cases that came with this one"
        if column != IMAGE:
            reason = (
                f"{column} is unlike the training patients' in {many}, so it cannot be trusted "
                "here either. Check the whole column's unit, coding and header."
            )
        # A column has one unit, but each image is a file of its own: a few wrong ones say
        # nothing against others that look as usual.
        elif median([f.distance for _, f in table if not f.doubts] or [0]) > usual_distance:
            reason = (
                f"The image is unlike the training images in {many}, and the others are close "
                "to the limit. Check their scanner, stain and scale."
            )
        else:
            continue
        faults[column] = Doubt(ReasonCode.TABLE_FAULT, reason)
    return faults


def _has(case: Case, column: str) -> bool:
    return column == IMAGE or case.values.get(column) is not None
