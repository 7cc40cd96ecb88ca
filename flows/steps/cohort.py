"""The patients that a training can use, and their split into training and hold-out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.feature_cache import cache_key
from thyroflow.flows.steps.provenance import settings_of
from thyroflow.registry import splits
from thyroflow.registry.identity import Identity
from thyroflow.registry.outcomes import diagnosed_cases
from thyroflow.registry.scores import ScoreRecord, stored_values
from thyroflow.registry.versions import find_version
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.core.extractor import Features
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.scoring.feature_table import columns_read


@dataclass(frozen=True)
class TrainingCohort:
    cases: Sequence[Case]
    """Labelled and eligible, in an order that does not depend on the table's."""
    counts: dict[str, int]
    """For the report, by label."""
    inputs_gone: int
    fingerprint: str
    """Equal for two trainings that would give the same model, with one revision of the code."""


@dataclass(frozen=True)
class Split:
    training: Sequence[Case]
    """Without the rejected cases."""
    held_out: Sequence[Case]
    """With them, since the gate counts them."""
    rejected: Sequence[Case]


@stage("gather")
def assemble_cohort(context: StudyContext, extraction: Extraction) -> TrainingCohort:
    """Join the cohort's table with the scored cases that have a diagnosis."""
    cohort, columns = context.cohort, columns_read(context.cohort.schema, context.extractor)

    def content(case: Case) -> tuple[str, ...]:
        return tuple(case.inputs(columns).values())

    labelled = [case for case in cohort.cases if case.outcome is not None]
    cases = extraction.identify([case for case in labelled if not case.ineligible])
    with context.read() as tx:
        diagnosed = diagnosed_cases(tx, cohort.schema)
    known = [(score, outcome) for score, outcome in diagnosed if outcome is not None]
    # Where a scored case has since been copied into the cohort, the cohort's row counts.
    ids, contents = {(c.case_id, c.patient_id) for c in labelled}, set(map(content, cases))
    later = [
        replace(_recall(context, extraction, score), outcome=outcome)
        for score, outcome in known
        if (score.case_id, score.patient_id) not in ids
    ]
    later = [case for case in later if content(case) not in contents and not case.ineligible]
    readable = [case for case in later if not case.problem]
    usable = [case for case in readable if case.holdout_key or not context.study.holdout.column]
    counts = {
        "in the table": len(cohort.cases),
        "without an outcome": len(cohort.cases) - len(labelled),
        "not eligible": len(labelled) - len(cases),
        "added from scoring": len(usable),
        "scored, with an outcome that the study no longer names": len(diagnosed) - len(known),
        "scored, but their inputs are gone": len(later) - len(readable),
        "scored without the hold-out's column": len(readable) - len(usable),
    }
    log("Cases: " + "; ".join(f"{n:,} {label}" for label, n in counts.items() if n) + ".")
    cases = sorted([*cases, *usable], key=lambda case: (content(case), case.case_id))
    digest = fingerprint(settings_of(context), [(content(case), case.outcome) for case in cases])
    return TrainingCohort(cases, counts, len(later) - len(readable), digest)


def _recall(context: StudyContext, extraction: Extraction, score: ScoreRecord) -> Case:
    """A scored case. Without its files, the features that it was scored on stand in."""
    case, extractor = extraction.recall(score.record, context.cohort.schema), extraction.extractor
    revisions = range(extractor.comparable_since, extractor.revision + 1)
    comparable = {cache_key(extractor, case, revision) for revision in revisions}
    if not (case.has_problem(ReasonCode.FILES_GONE) and score.cache_key in comparable):
        return case
    features = extraction.cache.get(str(score.cache_key))
    if features is None and not extractor.needs_arrays:
        with context.read() as tx:
            values, schema = stored_values(tx, score), find_version(tx, score.version).schema
        covariates = {*schema.covariates, *schema.added}
        numbers = {name: v for name, v in values.items() if isinstance(v, int | float)}
        features = Features({name: v for name, v in numbers.items() if name not in covariates})
    return replace(case, features=features, problem=None) if features else case


@stage("hold out")
def split_cohort(context: StudyContext, cases: Sequence[Case], *, record: bool = True) -> Split:
    """Patients keep their splits. New ones are assigned, permanently only with `record`."""
    study, cases = context.study, reject_mostly_empty(cases, context.cohort.schema.covariates)
    by_rule = bool(study.holdout.start or study.holdout.column)
    # A row whose ID or hold-out cell is at fault is assigned once it is mended.
    named = [c for c in cases if c.patient_id and not (by_rule and c.problem and not c.holdout_key)]
    candidates = [
        splits.SplitCandidate(Identity.of(c), bool(c.outcome), not c.problem, c.holdout_key)
        for c in named
    ]
    with context.write() if record else context.read() as tx:
        known = splits.recorded_splits(tx)
        new = splits.assign(
            candidates, known, study.holdout, study.gate.min_patients, study.learner.seed
        )
        held_out = known | new
        split = Split(
            training=[c for c in named if not (held_out["patient", c.patient_id] or c.problem)],
            held_out=[case for case in named if held_out["patient", case.patient_id]],
            rejected=[case for case in cases if case.problem],
        )
        if record:
            _require_trainable(split, len(cases), by_rule=by_rule)
            splits.record_splits(tx, new)
    log(f"{len(split.training):,} cases to train on and {len(split.held_out):,} held out.")
    return split


def _require_trainable(split: Split, cases: int, *, by_rule: bool) -> None:
    """Stop before splits are recorded: they would outlast the mistake that caused them."""
    if 2 * len(split.rejected) > cases:
        first = split.rejected[0]
        raise InputError(
            f"{len(split.rejected)} of {cases} cases were rejected, the first being "
            f"{first.place}, {first.problem} Run thyroflow check to list them all."
        )
    cure = "Check [holdout]." if by_rule else "Add patients."
    if len({case.outcome for case in split.training}) < 2:
        raise InputError(f"The patients left for training do not have both outcomes. {cure}")
    if not split.held_out:
        raise InputError(f"No patient would be held out. {cure}")
