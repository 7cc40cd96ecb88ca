"""The patients that a training can use, and their split into training and hold-out."""

from collections.abc import Sequence
from dataclasses import dataclass

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.provenance import recipe_of, settings_of
from thyroflow.flows.steps.scored_cases import scored_cases
from thyroflow.flows.steps.twins import sketch_images
from thyroflow.registry import linkage, splits
from thyroflow.registry.identity import Identity, link
from thyroflow.registry.versions import TrainedBy, all_versions
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.scoring.feature_table import columns_read
from thyroflow.tasks.study.holdout_spec import HoldoutSpec

_UNNAMED = "scored, with an outcome that the study no longer names"


@dataclass(frozen=True)
class TrainingCohort:
    cases: Sequence[Case]
    """Labelled and eligible, in an order that does not depend on the table's."""
    counts: dict[str, int]
    """For the report, by label."""
    inputs_gone: int
    fingerprint: str
    """Equal for two trainings that would give the same model, with one revision of the code."""
    recipe: str
    """Equal too where they differ only by chance, or in how they are judged."""
    digest: str
    """Of the cases' rows, files and outcomes, whatever is done with them."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Split:
    training: Sequence[Case]
    """Without the rejected cases."""
    held_out: Sequence[Case]
    """With them, since the gate counts them."""
    rejected: Sequence[Case]
    patients: Sequence[int]
    """For each training case, a number that its twins share."""
    held_out_patients: Sequence[int]
    """Likewise. One that is among `patients` too was split before its twin was found."""
    twins: int
    """Patient IDs that are another's."""

    @property
    def notes(self) -> list[str]:
        return [
            f"{self.twins:,} patient IDs count as another patient's: they differ from it only in "
            "case, spacing or zeros, or have the same picture, or a row that agrees beyond chance."
        ] * bool(self.twins)


def lacks_cohort(context: StudyContext) -> bool:
    """Whether the study's models all came from elsewhere, and it has no table of its own."""
    with context.read() as tx:
        causes = {version.cause for version in all_versions(tx)}
    foreign = bool(causes) and causes.isdisjoint({TrainedBy.TRAIN, TrainedBy.RETRAIN})
    return foreign and not context.study.cohort.table.exists()


@stage("gather")
def assemble_cohort(context: StudyContext, extraction: Extraction) -> TrainingCohort:
    """Join the cohort's table with the scored cases that have a diagnosis."""
    cohort, columns = context.cohort, columns_read(context.cohort.schema, context.extractor)

    def content(case: Case) -> tuple[str, ...]:
        return tuple(case.inputs(columns).values())

    scored = scored_cases(context, extraction)
    labelled = [case for case in cohort.cases if case.outcome is not None]
    eligible = [case for case in labelled if not case.ineligible]
    cases = extraction.identify([c for c in eligible if not _lacks_outline(context.extractor, c)])
    contents = set(map(content, cases))
    later = [case for case in scored.cases if content(case) not in contents and not case.ineligible]
    readable = [case for case in later if not case.problem]
    gone = sum(case.has_problem(ReasonCode.FILES_GONE) for case in later)
    usable = [case for case in readable if case.holdout_key or not context.study.holdout.column]
    unread = {"scored, without what the study now reads": len(later) - len(readable) - gone}
    unread["without a drawn outline"] = len(eligible) - len(cases)
    counts = {
        "in the table": len(cohort.cases),
        "without an outcome": len(cohort.cases) - len(labelled),
        "not eligible": len(labelled) - len(eligible),
        "added from scoring": len(usable),
        _UNNAMED: scored.unlabelled,
        "scored, but their inputs are gone": gone,
        "scored without the hold-out's column": len(readable) - len(usable),
    } | {label: n for label, n in (unread | scored.left_out).items() if n}
    log("Cases: " + "; ".join(f"{n:,} {label}" for label, n in counts.items() if n) + ".")
    cases = sorted([*cases, *usable], key=lambda case: (content(case), case.case_id))
    read, settings = [(content(case), case.outcome) for case in cases], settings_of(context)
    whole = sorted(fingerprint(case.inputs(case.cells), case.outcome) for case in cases)
    digests = (
        fingerprint(settings, read),
        fingerprint(recipe_of(settings), read),
        fingerprint(whole),
    )
    missed = {_UNNAMED: scored.unlabelled} | unread | scored.left_out
    notes = [f"Not trained on: {n:,} {label}." for label, n in missed.items() if n]
    return TrainingCohort(cases, counts, gone, *digests, notes)


def _lacks_outline(extractor: Extractor, case: Case) -> bool:
    """Where there is an outliner such a row is no fault. It only has nothing to teach."""
    optional = extractor.outlines and not extractor.measures_with_outliner
    return optional and not (case.problem or extractor.is_outlined(case.filled))


@stage("hold out")
def split_cohort(
    context: StudyContext, extraction: Extraction, cases: Sequence[Case], *, record: bool = True
) -> Split:
    """Patients keep their splits. New ones are assigned, permanently only with `record`."""
    study, cases = context.study, reject_mostly_empty(cases, context.cohort.schema.covariates)
    sketches = sketch_images(context, extraction, study.method, cases, record=record)
    by_rule = bool(study.holdout.start or study.holdout.column)
    # A row whose ID or hold-out cell is at fault is assigned once it is mended.
    named = [c for c in cases if c.patient_id and not (by_rule and c.problem and not c.holdout_key)]
    identities = [Identity.of(case) for case in named]
    candidates = [
        splits.SplitCandidate(identity, bool(case.outcome), not case.problem, case.holdout_key)
        for case, identity in zip(named, identities, strict=True)
    ]
    patient = dict(zip((c.patient_id for c in named), link(identities, sketches), strict=True))
    with context.write() if record else context.read() as tx:
        known = splits.recorded_splits(tx)
        rules = study.holdout, study.gate.min_patients, study.learner.seed
        new = splits.assign(
            candidates, known, *rules, linkage.identities_behind(tx, known), sketches
        )
        sides = known | new
        training = [c for c in named if not (sides["patient", c.patient_id] or c.problem)]
        held_out = [case for case in named if sides["patient", case.patient_id]]
        numbers: dict[int, int] = {}
        patients = [
            numbers.setdefault(patient[c.patient_id], len(numbers)) for c in (*training, *held_out)
        ]
        split = Split(
            training=training,
            held_out=held_out,
            rejected=[case for case in cases if case.problem],
            patients=patients[: len(training)],
            held_out_patients=patients[len(training) :],
            twins=len(patient) - len(set(patient.values())),
        )
        if record:
            _require_trainable(split, len(cases), study.holdout)
            splits.record_splits(tx, new)
            linkage.record_identities(tx, identities)
    log(f"{len(split.training):,} cases to train on and {len(split.held_out):,} held out.")
    return split


def _require_trainable(split: Split, cases: int, holdout: HoldoutSpec) -> None:
    """Stop before splits are recorded: they would outlast the mistake that caused them."""
    if 2 * len(split.rejected) > cases:
        first = split.rejected[0]
        raise InputError(
            f"{len(split.rejected)} of {cases} cases were rejected, the first being "
            f"{first.place}, {first.problem} Run thyroflow check to list them all."
        )
    cure = "Check [holdout]." if holdout.start or holdout.column else "Add patients."
    if len({case.outcome for case in split.training}) < 2:
        raise InputError(f"The patients left for training do not have both outcomes. {cure}")
    if not split.held_out and holdout.share != 0:
        raise InputError(f"No patient would be held out. {cure}")
