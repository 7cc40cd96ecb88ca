"""The learner `patch-network`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner, OutOfFold
from thyroflow.tasks.core.options import StudyPath
from thyroflow.tasks.core.regression import expit
from thyroflow.tasks.learners.folds import patient_folds, require_patients, splits
from thyroflow.tasks.learners.ridge import covariates_alone
from thyroflow.tasks.networks.encoder import Encoder, Network
from thyroflow.tasks.networks.spec import Backbone
from thyroflow.tasks.networks.weights import DEFAULTS, HUB_NAME, NONE, pretrained
from thyroflow.tasks.patches.dataset import (
    COLUMNS,
    LABELS,
    N_PATCHES,
    Modality,
    PatchDataset,
    modalities_of,
)
from thyroflow.tasks.patches.fine_tuning import fine_tune
from thyroflow.tasks.patches.heads import KINDS, HeadSpec, Kind, MappedCases, fit_head
from thyroflow.tasks.patches.heat_maps import (
    Networks,
    case_features,
    chunks,
    feature_names,
    patch_risks,
)
from thyroflow.tasks.patches.linear_probe import embed, probe
from thyroflow.tasks.patches.model import PatchModel
from thyroflow.tasks.patches.sampling import FoldJob, TrainingSetup

_INNER_FOLDS = 5
IMAGES_ALONE = "images alone"
WITHOUT_NUCLEI = "without nuclear measurements"


class PatchNetwork(Learner):
    backbone: Backbone = "densenet169"
    """densenet169, densenet121, or small: three layers, for demos."""
    weights: str | None = None
    """A name on the Hugging Face hub, a folder or "none"; by default timm's ImageNet weights."""
    train_layers: Literal["all", "head"] = "all"
    """all, or head: only the last layer, which is the practical choice without a GPU."""
    head: Kind = "xgboost"
    """What turns heat maps into a risk: xgboost, forest, svm or mlp."""
    folds: int = Field(3, ge=2, le=10)
    """Folds by patient, each with a network per modality."""
    epochs: int = Field(200, ge=1)
    """At most, when all layers are trained."""
    patience: int = Field(15, ge=1)
    """Stop after this many epochs without a lower loss on the inner patients."""
    batch_size: int = Field(32, ge=2, le=4096)
    """Patches per step, over all workers together."""
    learning_rate: float = Field(2e-4, gt=0, le=1)
    """Adam's at the start; it falls along a cosine."""

    @field_validator("weights")
    @classmethod
    def _located(cls, weights: str | None, info: ValidationInfo) -> str | None:
        if weights is None or weights.casefold() == NONE:
            return weights and NONE
        folder = TypeAdapter(StudyPath).validate_python(weights, context=info.context)
        return weights if HUB_NAME.fullmatch(weights) and not folder.is_dir() else str(folder)

    @model_validator(mode="after")
    def _has_weights(self) -> Self:
        if self.train_layers == "head" and self.source == NONE:
            raise ValueError('train_layers = "head" needs trained weights: set weights')
        return self

    @property
    def source(self) -> str:
        return self.weights or DEFAULTS[self.backbone]

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        return _fit(self, training, executor)


@dataclass(frozen=True)
class PatchFindings:
    options: PatchNetwork
    training: Labelled
    patches: PatchDataset
    networks: Networks
    out_of_fold: OutOfFold
    patch_risks: Mapping[Modality, Floats]
    """Out of fold."""
    losses: Mapping[Modality, Sequence[Floats]]
    """By fold: (steps, 2), on the patients learnt from and on the inner ones."""
    head_risks: Mapping[Kind, Floats]
    """Per case, out of fold."""

    def held_out_patches(self, fold: int | None, per_case: int) -> Ints:
        """A shuffled sample, of the cases in one fold or in all."""
        rng = np.random.default_rng(self.options.seed)
        (folds,) = self.out_of_fold.folds
        cases = np.arange(len(folds)) if fold is None else np.flatnonzero(folds == fold)
        drawn = [rng.permutation(self.patches.in_case(case))[:per_case] for case in cases.tolist()]
        return rng.permutation(np.concatenate(drawn))


@dataclass(frozen=True)
class _Trained:
    """One modality, by fold."""

    networks: Sequence[Network]
    losses: Sequence[Floats]
    risks: Floats
    """Per patch, out of fold. NaN until it is mapped."""


def _fit(options: PatchNetwork, training: Labelled, executor: Executor) -> Fit:
    """Train a network per fold and modality, map each fold with its own, and fit the heads."""
    modalities = _modalities(training)
    require_patients(training, options.folds)
    folds = patient_folds(
        training.outcome, training.patients, folds=options.folds, seed=options.seed
    )
    start = None if options.source == NONE else pretrained(options.backbone, options.source)
    patches = PatchDataset.of(training.data.arrays or ())
    settings = options.epochs, options.patience, options.batch_size, options.learning_rate
    setup = TrainingSetup(*settings, patches, training.outcome, options.backbone, start)
    jobs = {modality: _jobs(training, folds, modality, options.seed) for modality in modalities}
    patch_folds = np.repeat(folds[0], patches.counts)
    if start is not None and options.train_layers == "head":
        trained = {m: _probed(setup, start, own, patch_folds, executor) for m, own in jobs.items()}
    else:
        trained = _fine_tuned(setup, jobs, executor)
    for modality, each in trained.items():
        _map_the_rest(each, patches, modality, patch_folds, executor)

    heat = {modality: each.risks for modality, each in trained.items()}
    rows = {modality: risks[None] for modality, risks in heat.items()}
    maps = [case_features(patches, case, rows)[0] for case in range(len(training))]
    everything = tuple(range(len(feature_names(modalities))))
    nuclear = tuple(name for name in training.data.features if name != N_PATCHES)
    columns = (*training.data.covariates, *nuclear)
    specs = {kind: HeadSpec(kind, everything, columns, options.seed) for kind in KINDS}
    simpler = _simpler_heads(specs[options.head], modalities, nuclear)
    fits = executor.map(
        fit_head, MappedCases(training, folds, maps), [*specs.values(), *simpler.values()]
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
    findings = PatchFindings(
        options,
        training,
        patches,
        model.networks,
        out_of_fold,
        heat,
        {modality: each.losses for modality, each in trained.items()},
        {kind: each for kind, (_, each) in by_kind.items()},
    )
    return Fit(model, out_of_fold, findings)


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


def _jobs(training: Labelled, folds: Ints, modality: Modality, seed: int) -> list[FoldJob]:
    jobs = []
    for fold, (cases, _) in enumerate(splits(folds)):
        own = seed * 10 + fold
        outcome, patients = training.outcome[cases], training.patients[cases]
        (inner,) = patient_folds(outcome, patients, folds=_INNER_FOLDS, seed=own)
        jobs.append(FoldJob(modality, fold, cases, inner, own))
    return jobs


def _fine_tuned(
    setup: TrainingSetup, jobs: Mapping[Modality, Sequence[FoldJob]], executor: Executor
) -> dict[Modality, _Trained]:
    results = iter(fine_tune(setup, [job for own in jobs.values() for job in own], executor))
    trained = {}
    for modality, own in jobs.items():
        networks, losses = zip(*(next(results) for _ in own), strict=True)
        trained[modality] = _Trained(networks, losses, np.full(len(setup.patches), np.nan))
    return trained


def _probed(
    setup: TrainingSetup,
    encoder: Encoder,
    jobs: Sequence[FoldJob],
    patch_folds: Ints,
    executor: Executor,
) -> _Trained:
    embedded = embed(setup, encoder, jobs[0].modality, jobs[0].seed, executor)
    networks, losses = zip(*probe(embedded, encoder, jobs, executor), strict=True)
    risks = np.full(len(setup.patches), np.nan)
    for fold, network in enumerate(networks):
        own = patch_folds[embedded.numbers] == fold
        risks[embedded.numbers[own]] = expit(network.logits(embedded.values[own]))
    return _Trained(networks, losses, risks)


def _map_the_rest(
    trained: _Trained,
    patches: PatchDataset,
    modality: Modality,
    patch_folds: Ints,
    executor: Executor,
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


def _map(
    shared: tuple[Sequence[Network], PatchDataset, Modality], item: tuple[int, Ints]
) -> Floats:
    (networks, patches, modality), (fold, numbers) = shared, item
    risks: Floats = patch_risks([networks[fold]], patches, modality, numbers)[0]
    return risks


def _simpler_heads(
    chosen: HeadSpec, modalities: Sequence[Modality], nuclear: tuple[str, ...]
) -> dict[str, HeadSpec]:
    """Nuclei are measured in colour, so they go with it."""
    heads, names = {}, feature_names(modalities)
    if len(modalities) > 1:
        for modality in modalities:
            own = tuple(map(names.index, feature_names([modality])))
            columns = nuclear if modality == "colour" else ()
            heads[f"{LABELS[modality]} alone"] = replace(chosen, features=own, columns=columns)
    if covariates := tuple(name for name in chosen.columns if name not in nuclear):
        heads[IMAGES_ALONE] = replace(chosen, columns=nuclear)
    if nuclear:
        heads[WITHOUT_NUCLEI] = replace(chosen, columns=covariates)
    return heads
