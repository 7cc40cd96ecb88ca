"""Trains a network per fold and modality, maps each fold with its own, and fits the heads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, OutOfFold
from thyroflow.tasks.learners.folds import patient_folds, require_patients, splits
from thyroflow.tasks.learners.regression import expit
from thyroflow.tasks.learners.ridge import covariates_alone
from thyroflow.tasks.networks.fine_tuning import fine_tune
from thyroflow.tasks.networks.heads import KINDS, Evidence, Recipe, fit_head
from thyroflow.tasks.networks.heat_maps import feature_names
from thyroflow.tasks.networks.learner import PatchNetwork
from thyroflow.tasks.networks.lessons import Course, Job
from thyroflow.tasks.networks.mapping import case_features, chunks, patch_risks
from thyroflow.tasks.networks.model import PatchModel
from thyroflow.tasks.networks.patches import COLUMNS, LABELS, Modality, Patches, modalities_of
from thyroflow.tasks.networks.probing import embed, probe
from thyroflow.tasks.networks.sections.findings import Findings
from thyroflow.tasks.networks.trunk import Network, Trunk
from thyroflow.tasks.networks.weights import NONE, pretrained
from thyroflow.tasks.report.sections import Section

_INNER_FOLDS = 5
IMAGES_ALONE = "images alone"


@dataclass(frozen=True)
class _Trained:
    """One modality, by fold."""

    networks: Sequence[Network]
    losses: Sequence[Floats]
    risks: Floats
    """Per patch, out of fold. NaN until it is mapped."""


def fit(options: PatchNetwork, training: Labelled, executor: Executor) -> Fit:
    modalities = _modalities(training)
    require_patients(training, options.folds)
    folds = patient_folds(
        training.outcome, training.patients, folds=options.folds, seed=options.seed
    )
    start = None if options.source == NONE else pretrained(options.backbone, options.source)
    patches = Patches.of(training.data.arrays or ())
    course = Course(
        patches,
        training.outcome,
        options.backbone,
        start,
        options.epochs,
        options.patience,
        options.batch_size,
        options.learning_rate,
    )
    jobs = {modality: _jobs(training, folds, modality, options.seed) for modality in modalities}
    patch_folds = np.repeat(folds[0], patches.counts)
    if start is not None and options.train_layers == "head":
        trained = {m: _probed(course, start, own, patch_folds, executor) for m, own in jobs.items()}
    else:
        trained = _fine_tuned(course, jobs, executor)
    for modality, each in trained.items():
        _map_the_rest(each, patches, modality, patch_folds, executor)

    heat = {modality: each.risks for modality, each in trained.items()}
    rows = {modality: risks[None] for modality, risks in heat.items()}
    maps = [case_features(patches, case, rows)[0] for case in range(len(training))]
    everything = tuple(range(len(feature_names(modalities))))
    recipes = {
        kind: Recipe(kind, everything, training.data.covariates, options.seed) for kind in KINDS
    }
    simpler = _simpler_recipes(recipes[options.head], modalities)
    fits = executor.map(
        fit_head, Evidence(training, folds, maps), [*recipes.values(), *simpler.values()]
    )
    by_kind = dict(zip(KINDS, fits, strict=False))
    by_name = dict(zip(simpler, fits[len(KINDS) :], strict=True))
    tables, table_risks = covariates_alone(training, folds, executor)

    head, risks = by_kind[options.head]
    model = PatchModel(
        patches.side_px,
        {modality: each.networks for modality, each in trained.items()},
        head,
        {name: each for name, (each, _) in by_name.items()},
        tables,
    )
    compared = {name: each for name, (_, each) in by_name.items()} | table_risks
    out_of_fold = OutOfFold(risks[None], folds, compared)
    findings = Findings(
        options,
        training,
        patches,
        model.networks,
        out_of_fold,
        heat,
        {modality: each.losses for modality, each in trained.items()},
        {kind: each for kind, (_, each) in by_kind.items()},
    )
    return Fit(model, out_of_fold, partial(_sections, findings))


def _sections(findings: Findings) -> Sequence[Section]:
    from thyroflow.tasks.networks.sections.report import report_sections

    return report_sections(findings)


def _modalities(training: Labelled) -> tuple[Modality, ...]:
    if training.data.arrays is None:
        raise InputError("The learner patch-network needs patches, which only cytology-cnn cuts.")
    found = [modalities_of(case) for case in training.data.arrays]
    if len(set(found)) > 1:
        counts = " and ".join(
            f"{sum(m in case for case in found)} have {c}" for m, c in COLUMNS.items()
        )
        raise InputError(
            f"Of {len(found)} training cases, {counts}. Set modalities under [features] to "
            '["colour"], ["ri"] or ["colour", "ri"]; cases that lack one of them are then rejected.'
        )
    return found[0]


def _jobs(training: Labelled, folds: Ints, modality: Modality, seed: int) -> list[Job]:
    jobs = []
    for fold, (cases, _) in enumerate(splits(folds)):
        own = seed * 10 + fold
        outcome, patients = training.outcome[cases], training.patients[cases]
        (inner,) = patient_folds(outcome, patients, folds=_INNER_FOLDS, seed=own)
        jobs.append(Job(modality, fold, cases, inner, own))
    return jobs


def _fine_tuned(
    course: Course, jobs: Mapping[Modality, Sequence[Job]], executor: Executor
) -> dict[Modality, _Trained]:
    results = iter(fine_tune(course, [job for own in jobs.values() for job in own], executor))
    trained = {}
    for modality, own in jobs.items():
        networks, losses = zip(*(next(results) for _ in own), strict=True)
        trained[modality] = _Trained(networks, losses, np.full(len(course.patches), np.nan))
    return trained


def _probed(
    course: Course, trunk: Trunk, jobs: Sequence[Job], patch_folds: Ints, executor: Executor
) -> _Trained:
    embedded = embed(course, trunk, jobs[0].modality, jobs[0].seed, executor)
    networks, losses = zip(*probe(embedded, trunk, jobs, executor), strict=True)
    risks = np.full(len(course.patches), np.nan)
    for fold, network in enumerate(networks):
        own = patch_folds[embedded.numbers] == fold
        risks[embedded.numbers[own]] = expit(network.logits(embedded.values[own]))
    return _Trained(networks, losses, risks)


def _map_the_rest(
    trained: _Trained, patches: Patches, modality: Modality, patch_folds: Ints, executor: Executor
) -> None:
    """Give each patch that has no risk yet the one from its fold's network."""
    items = [
        (fold, numbers)
        for fold in range(len(trained.networks))
        for numbers in chunks(
            patches, np.flatnonzero(np.isnan(trained.risks) & (patch_folds == fold))
        )
    ]
    found = (
        executor.map(_map, (trained.networks, patches, modality), items, gpu=True) if items else []
    )
    for (_, numbers), risks in zip(items, found, strict=True):
        trained.risks[numbers] = risks


def _map(shared: tuple[Sequence[Network], Patches, Modality], item: tuple[int, Ints]) -> Floats:
    (networks, patches, modality), (fold, numbers) = shared, item
    risks: Floats = patch_risks([networks[fold]], patches, modality, numbers)[0]
    return risks


def _simpler_recipes(chosen: Recipe, modalities: Sequence[Modality]) -> dict[str, Recipe]:
    features: dict[str, tuple[int, ...]] = {}
    if len(modalities) > 1:
        names = feature_names(modalities)
        features = {
            f"{LABELS[m]} alone": tuple(map(names.index, feature_names([m]))) for m in modalities
        }
    if chosen.covariates:
        features[IMAGES_ALONE] = chosen.features
    return {name: Recipe(chosen.kind, own, (), chosen.seed) for name, own in features.items()}
