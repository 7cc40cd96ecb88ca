"""Fitting an outliner on the training patients' own outlines, and measuring cases with it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from thyroflow.flows.context import RunContext
from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.steps.cohort import Split
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.provenance import outline_settings
from thyroflow.registry.tracking import MlflowRun
from thyroflow.registry.versions import all_versions
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import DamagedError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import Arrays, Features
from thyroflow.tasks.core.fingerprint import fingerprint
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.scoring.outline_examples import OutlineExamples

LEARNT_FROM = "outline.digest"
"""Among a version's settings."""


def measured_with(extraction: Extraction, split: Split) -> Split:
    """The hold-out as an extractor with an outliner sees it, and the rest if that differs too."""
    held_out, training = measured_again(extraction, split.held_out), split.training
    if extraction.extractor.measures_with_outliner:
        training = measured_again(extraction, training)
    pairs = zip((*training, *held_out), (*split.training, *split.held_out), strict=True)
    return replace(
        split,
        training=[case for case in training if not case.problem],
        patients=[p for case, p in zip(training, split.patients, strict=True) if not case.problem],
        held_out=held_out,
        rejected=[*split.rejected, *(new for new, old in pairs if new.problem and not old.problem)],
    )


def measured_again(extraction: Extraction, cases: Sequence[Case]) -> list[Case]:
    """By another extractor. A case that is rejected, or whose files are gone, stays as it is."""
    found = from_files(extraction, cases)
    return [again or case for case, again in zip(cases, found, strict=True)]


def from_files(extraction: Extraction, cases: Sequence[Case]) -> list[Case | None]:
    """Each measured anew. None for one that is rejected, or whose files are gone or changed."""
    rows = [row for row, case in enumerate(cases) if not case.problem]
    blank = [replace(cases[row], features=Features(), digests={}, located=None) for row in rows]
    there = {
        row: case
        for row, case in zip(rows, extraction.identify(blank), strict=True)
        if case.digests == cases[row].digests
    }
    measured = dict(zip(there, extraction.extract(list(there.values())), strict=True))
    return [measured.get(row) for row in range(len(cases))]


@dataclass(frozen=True)
class Examples:
    """In an order that only the pictures and their outlines decide."""

    arrays: Sequence[Arrays]
    patients: Sequence[int]
    digest: str
    """Equal wherever the same outliner would be learnt."""


@stage("gather outlines")
def outline_examples(run: RunContext, split: Split) -> Examples:
    """Of the training patients alone."""
    extractor = run.extractor
    pairs = zip(split.training, split.patients, strict=True)
    drawn = [(case, patient) for case, patient in pairs if extractor.is_outlined(case.filled)]
    bare = extractor.with_networks(**dict.fromkeys(extractor.networks))
    source = Extraction(OutlineExamples(source=bare, options=run.study.outline), run.workers)
    cases = from_files(source, [case for case, _ in drawn])
    found = [
        (_digest(case.features.arrays[0]), patient, case.features.arrays[0])
        for case, (_, patient) in zip(cases, drawn, strict=True)
        if case and not case.problem
    ]
    if missing := len(drawn) - len(found):
        log(f"The outliner goes without {missing:,} cases whose files are gone or unusable.")
    found.sort(key=lambda each: each[:2])
    numbers: dict[int, int] = {}
    patients = [numbers.setdefault(patient, len(numbers)) for _, patient, _ in found]
    settings, digests = outline_settings(run.study.outline), [digest for digest, *_ in found]
    digest = fingerprint(extractor.cache_name, settings, digests, patients)
    return Examples([arrays for *_, arrays in found], patients, digest)


@stage("learn outlines")
def learn_outliner(run: RunContext, examples: Examples, executor: Executor) -> StoredNetwork:
    """An earlier version's, if it learnt from the same pictures and outlines in the same way."""
    from mlflow.exceptions import MlflowException

    with run.read() as tx:
        versions = all_versions(tx)
    for version in reversed(versions):
        with suppress(DamagedError, MlflowException):
            settings = MlflowRun(run.mlflow, version.mlflow_run).settings()
            same = settings.get(LEARNT_FROM) == examples.digest
            if same and (outliner := run.load_scorer(version.number).extractor.outliner):
                log(f"The outliner's cases are unchanged: it is that of version {version.number}.")
                return outliner
    log(f"Training the outliner on {len(examples.arrays):,} cases.")
    options = run.study.outline
    return run.extractor.learn_outliner(examples.arrays, examples.patients, options, executor)


def _digest(arrays: Arrays) -> str:
    return fingerprint(
        {name: hashlib.sha256(arrays[name].tobytes()).hexdigest() for name in arrays}
    )
