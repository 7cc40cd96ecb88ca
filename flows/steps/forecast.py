"""What can be told of the verdict before a model is fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps.cohort import Split, TrainingCohort, assemble_cohort, split_cohort
from thyroflow.flows.steps.cross_validation import awaits_holdout
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.registry.meanings import Meaning
from thyroflow.registry.promotion import PromotionHistory
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.splits import recorded_splits
from thyroflow.registry.standing import failed_cohorts
from thyroflow.registry.versions import all_versions
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.sample_size import auc_that_passes, outlook
from thyroflow.tasks.evaluation.thresholds import MIN_STRATUM_PATIENTS
from thyroflow.tasks.study.holdout_spec import needs_cross_validation

Patients = Sequence[tuple[Case, int]]
"""Cases, each with its patient's number."""


@dataclass(frozen=True)
class Forecast:
    outlook: str | None = None
    obstacles: Sequence[str] = ()
    notes: Sequence[str] = ()
    can_pass: bool = False
    trained: bool = False


def forecast(context: StudyContext, extraction: Extraction, measured: Sequence[Case]) -> Forecast:
    """`measured` are the cohort's cases, which need not be extracted again."""
    try:
        cohort = assemble_cohort(context, extraction)
    except InputError as error:
        return Forecast(obstacles=[str(error)])
    done = {(case.case_id, case.patient_id): case for case in measured}
    scored = iter(
        extraction.extract([c for c in cohort.cases if (c.case_id, c.patient_id) not in done])
    )
    cases = [done.get((c.case_id, c.patient_id)) or next(scored) for c in cohort.cases]
    split = split_cohort(context, extraction, cases, record=False)
    size, large_enough = _size(context, split)
    obstacles = [*_rejections(context, split), *_history(context, cohort, split)]
    with context.read() as tx:
        trained = any(
            v.fingerprint == cohort.fingerprint
            and v.extractor_revision == context.extractor.revision
            for v in all_versions(tx)[-1:]
        )
        failed = failed_cohorts(tx, _meaning(context, split))
    notes = [
        f"A new version is also gated on {each.failure.table_name}, which version "
        f"{each.failure.version} failed."
        for each in failed
    ]
    size_told = None if obstacles and large_enough else size
    return Forecast(
        size_told,
        obstacles,
        [*cohort.notes, *split.notes, *notes],
        large_enough and not obstacles,
        trained,
    )


def _size(context: StudyContext, split: Split) -> tuple[str, bool]:
    limits = context.study.gate
    training = list(zip(split.training, split.patients, strict=True))
    held, trained = zip(split.held_out, split.held_out_patients, strict=True), set(split.patients)
    unseen = [(case, patient) for case, patient in held if not (case.problem or patient in trained)]
    nested = awaits_holdout(context, split)
    served = _served_strata(context, training)
    judged = [(c, p) for c, p in (training if nested else unseen) if c.stratum in served]
    counts, whole = _by_outcome(judged), _by_outcome([*training, *unseen])
    share = 1 if nested else len(judged) / max(len(training) + len(unseen), 1)
    size = outlook(*counts, share, limits, cross_validated=nested)
    with context.read() as tx:
        unsplit = not recorded_splits(tx)
    if unsplit and not nested and needs_cross_validation(*whole, limits.min_patients):
        everyone = len({patient for _, patient in (*training, *unseen)})
        size += (
            f" Set share = 0 under [holdout]: cross-validation then judges all {everyone} patients."
        )
    return size, auc_that_passes(*counts, limits) is not None


def _served_strata(context: StudyContext, training: Patients) -> set[str | None]:
    """Those that can be: whether a large one is, depends on its AUC."""
    strata = {case.stratum for case, _ in training}
    return {None, *context.study.thresholds.serve_strata} | {
        stratum
        for stratum in strata
        if min(_by_outcome([(c, p) for c, p in training if c.stratum == stratum]))
        >= MIN_STRATUM_PATIENTS
    }


def _by_outcome(cases: Patients) -> tuple[int, int]:
    return len({p for c, p in cases if c.outcome}), len({p for c, p in cases if not c.outcome})


def _rejections(context: StudyContext, split: Split) -> Iterator[str]:
    judged = (
        [*split.training, *split.rejected] if awaits_holdout(context, split) else split.held_out
    )
    rejected, limit = sum(bool(case.problem) for case in judged), context.study.gate.max_rejected
    if rejected > limit * len(judged):
        yield (
            f"The coverage check would fail: {rejected:,} of the {len(judged):,} cases that it "
            f"counts are rejected, and the limit is {100 * limit:g}%."
        )


def _history(context: StudyContext, cohort: TrainingCohort, split: Split) -> Iterator[str]:
    with context.read() as tx:
        history, versions = PromotionHistory.of(tx), all_versions(tx)
        champion = Meaning.of_version(tx, history.champion) if history.champion else None
    for version in versions:
        same = (
            version.recipe == cohort.recipe
            and version.extractor_revision == context.extractor.revision
        )
        if same and version.number in history.withdrawn:
            yield f"Training would repeat version {version.number}, which was withdrawn for good."
    if champion and (differs := _meaning(context, split).differs_from(champion)):
        yield (
            f"A new version could not be compared with the champion, and needs "
            f"--override: {differs}."
        )


def _meaning(context: StudyContext, split: Split) -> Meaning:
    cases = [*split.training, *split.held_out]
    return Meaning(context.cohort.schema, [CaseRecord.of(case) for case in cases])
