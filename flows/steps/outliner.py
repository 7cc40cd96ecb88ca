"""Fitting an outliner on the training patients' own outlines, and measuring cases with it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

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

_LEARNT_FROM = "outline.digest"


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


@stage("learn outlines")
def learn_outliner(
    run: RunContext, mlflow_run: MlflowRun, split: Split, executor: Executor
) -> StoredNetwork:
    """An earlier version's, if it learnt from the same pictures and outlines in the same way."""
    examples, patients, digests = _examples(run, split)
    settings = outline_settings(run.study.outline)
    digest = fingerprint(run.extractor.cache_name, settings, digests, patients)
    run.mlflow.set_tag(mlflow_run.id, _LEARNT_FROM, digest)
    if earlier := _earlier(run, digest):
        return earlier
    log(f"Training the outliner on {len(examples):,} cases.")
    return run.extractor.learn_outliner(examples, patients, run.study.outline, executor)


def _examples(run: RunContext, split: Split) -> tuple[list[Arrays], list[int], list[str]]:
    """With their patients and digests, in an order that only the pictures and outlines decide."""
    extractor = run.extractor
    drawn = [
        (case, patient)
        for case, patient in zip(split.training, split.patients, strict=True)
        if extractor.is_outlined(case.filled)
    ]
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
    return [arrays for *_, arrays in found], patients, [digest for digest, *_ in found]


def _digest(arrays: Arrays) -> str:
    return fingerprint(
        {name: hashlib.sha256(arrays[name].tobytes()).hexdigest() for name in arrays}
    )


def _earlier(run: RunContext, digest: str) -> StoredNetwork | None:
    with run.read() as tx:
        versions = all_versions(tx)
    learnt = {
        version.run_id
        for version in run.mlflow.search_model_versions(f"name = '{run.name}'")
        if run.mlflow.get_run(str(version.run_id)).data.tags.get(_LEARNT_FROM) == digest
    }
    for version in (each for each in reversed(versions) if each.mlflow_run in learnt):
        with suppress(DamagedError):
            outliner = run.load_scorer(version.number).extractor.outliner
            log(
                f"The outliner's cases have not changed, so it is that of version {version.number}."
            )
            return outliner
    return None
