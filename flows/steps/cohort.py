"""The patients that a training can use: the cohort, and scored cases that have a diagnosis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from thyroflow.flows.desk import Desk
from thyroflow.flows.steps.extraction import Extraction, Found
from thyroflow.flows.steps.provenance import settings_of
from thyroflow.registry import holdout
from thyroflow.registry.outcomes import diagnosed_records
from thyroflow.registry.records import identity_of
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.scoring.coverage import mostly_empty
from thyroflow.tasks.scoring.feature_table import Measured, columns_read
from thyroflow.tasks.study.cohort import Cohort


@dataclass(frozen=True)
class Gathered:
    cases: Sequence[Found]
    """Labelled and eligible, in an order that does not depend on the table's."""
    counts: dict[str, int]
    fingerprint: str
    """Equal for two trainings that would give the same model."""


@dataclass(frozen=True)
class Split:
    training: Sequence[Measured]
    """Without the rejected cases."""
    held_out: Sequence[Measured]
    """With them, since the gate counts them."""
    rejected: Sequence[Measured]


def gather(desk: Desk, cohort: Cohort, extraction: Extraction) -> Gathered:
    columns = columns_read(cohort.schema, extraction.extractor)

    def content(found: Found) -> tuple[str, ...]:
        return tuple(found.measured.inputs(columns).values())

    labelled = [case for case in cohort.cases if case.outcome is not None]
    cases = extraction.identify([case for case in labelled if not case.ineligible])
    with desk.read() as book:
        diagnosed = diagnosed_records(book, cohort.schema)
    records = [record for record in diagnosed if record.outcome is not None]
    # Where a scored case has since been copied into the cohort, the cohort's row counts.
    ids = {(case.case_id, case.patient_id) for case in labelled}
    contents = {content(found) for found in cases}
    later = [
        extraction.recall(record, cohort.schema)
        for record in records
        if (record.cells["case_id"], record.cells["patient_id"]) not in ids
    ]
    later = [f for f in later if content(f) not in contents and not f.measured.case.ineligible]
    readable = [found for found in later if not found.measured.problem]
    usable = [f for f in readable if f.measured.case.holdout_key or not desk.study.holdout.column]
    counts = {
        "in the table": len(cohort.cases),
        "without an outcome": len(cohort.cases) - len(labelled),
        "not eligible": len(labelled) - len(cases),
        "added from scoring": len(usable),
        "scored, with an outcome that the study no longer names": len(diagnosed) - len(records),
        "scored, but their inputs are gone": len(later) - len(readable),
        "scored without the hold-out's column": len(readable) - len(usable),
    }
    cases = sorted(
        [*cases, *usable], key=lambda found: (content(found), found.measured.case.case_id)
    )
    rows = [(content(found), found.measured.case.outcome) for found in cases]
    return Gathered(cases, counts, fingerprint(settings_of(desk.study), rows))


def screened(cases: Sequence[Measured], covariates: Sequence[str]) -> list[Measured]:
    return [
        replace(case, problem=case.problem or mostly_empty(case.case.values, covariates))
        for case in cases
    ]


def divide(desk: Desk, cases: Sequence[Measured], *, record: bool) -> Split:
    """Each patient keeps their side. Newcomers get one, which only `record` makes last."""
    study = desk.study
    by_rule = bool(study.holdout.start or study.holdout.column)
    # A row whose ID or hold-out cell is at fault gets its side once it is mended.
    named = [
        case
        for case in cases
        if case.case.patient_id and not (by_rule and case.problem and not case.case.holdout_key)
    ]
    entrants = [
        holdout.Entrant(identity_of(c), bool(c.case.outcome), not c.problem, c.case.holdout_key)
        for c in named
    ]
    with desk.write() if record else desk.read() as book:
        known = holdout.recorded_sides(book)
        new = holdout.assign(
            entrants, known, study.holdout, study.gate.min_patients, study.learner.seed
        )
        sides = known | new
        held = [sides["patient", case.case.patient_id] for case in named]
        split = Split(
            training=[c for c, out in zip(named, held, strict=True) if not (out or c.problem)],
            held_out=[case for case, out in zip(named, held, strict=True) if out],
            rejected=[case for case in cases if case.problem],
        )
        if record:
            _require_trainable(split, len(cases), by_rule=by_rule)
            holdout.record_sides(book, new)
    return split


def _require_trainable(split: Split, cases: int, *, by_rule: bool) -> None:
    """Stop before sides are recorded: they would outlast the mistake that caused them."""
    if 2 * len(split.rejected) > cases:
        first = split.rejected[0]
        raise InputError(
            f"{len(split.rejected)} of {cases} cases were rejected, the first being "
            f"{first.case.place}, {first.problem} Run thyroflow check to list them all."
        )
    cure = "Check [holdout]." if by_rule else "Add patients."
    if len({case.case.outcome for case in split.training}) < 2:
        raise InputError(f"The patients left for training do not have both outcomes. {cure}")
    if not split.held_out:
        raise InputError(f"No patient would be held out. {cure}")
