"""`train_layers = "head"`: patches are embedded once, and only output layers are fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.learners.folds import splits
from thyroflow.tasks.networks.checkpoint import log_losses
from thyroflow.tasks.networks.encoder import Encoder, Network, Singles
from thyroflow.tasks.patches.dataset import Modality, PatchDataset
from thyroflow.tasks.patches.heat_maps import chunks
from thyroflow.tasks.patches.sampling import FoldJob, TrainingSetup, class_weights

MOST_PATCHES = 50_000
"""Whose embeddings are held at once. Larger cohorts give a sample of each case."""
PENALTIES = 10.0 ** np.arange(4, -0.5, -0.5)
"""The strongest first: down this path the fit grows as it would over epochs."""


@dataclass(frozen=True)
class Embedded:
    numbers: Ints
    """Which patches, in rising order."""
    cases: Ints
    labels: Bools
    values: Singles
    """(patches, channels)"""


def embed(
    setup: TrainingSetup, encoder: Encoder, modality: Modality, seed: int, executor: Executor
) -> Embedded:
    patches, rng = setup.patches, np.random.default_rng(seed)
    most = len(patches) if len(patches) <= MOST_PATCHES else MOST_PATCHES // len(setup.outcome)
    drawn = [rng.permutation(patches.in_case(c))[: max(1, most)] for c in range(len(setup.outcome))]
    numbers = np.sort(np.concatenate(drawn))
    values = executor.map(_embed, (patches, encoder, modality), chunks(patches, numbers), gpu=True)
    cases = patches.case_of(numbers)
    return Embedded(numbers, cases, setup.outcome[cases], np.concatenate(values))


def _embed(shared: tuple[PatchDataset, Encoder, Modality], numbers: Ints) -> Singles:
    patches, encoder, modality = shared
    return np.concatenate([encoder.embed(pixels) for pixels in patches.batches(modality, numbers)])


def probe(
    embedded: Embedded, encoder: Encoder, jobs: Sequence[FoldJob], executor: Executor
) -> list[tuple[Network, Floats]]:
    """Each job's network, and its losses by penalty."""
    fits = executor.map(_fit, embedded, jobs)
    for job, (*_, losses) in zip(jobs, fits, strict=True):
        for step, pair in enumerate(losses, 1):
            log_losses(executor.log_metric, job.name, pair, step)
    return [(Network(encoder, weight, bias), losses) for weight, bias, losses in fits]


def _fit(embedded: Embedded, job: FoldJob) -> tuple[Floats, float, Floats]:
    """The penalty is chosen by cross-validation over the inner folds."""

    def rows(cases: Ints) -> Ints:
        return np.flatnonzero(np.isin(embedded.cases, job.cases[cases]))

    losses = np.mean(
        [
            [
                [_loss(embedded, some, *output) for some in (rows(training_cases), rows(inner))]
                for output in _path(embedded, rows(training_cases), PENALTIES)
            ]
            for training_cases, inner in splits(job.inner_folds)
        ],
        axis=0,
    )
    chosen = PENALTIES[: losses[:, 1].argmin() + 1]
    *_, (weight, bias) = _path(embedded, rows(np.arange(len(job.cases))), chosen)
    return weight, bias, losses


def _weights(embedded: Embedded, rows: Ints) -> Floats:
    """A case's patches together weigh as one case, and both outcomes weigh the same."""
    _, first, case, counts = np.unique(embedded.cases[rows], True, True, True)
    weights: Floats = (class_weights(embedded.labels[rows][first]) / counts)[case]
    return weights


def _loss(embedded: Embedded, rows: Ints, weight: Floats, bias: float) -> float:
    logits = embedded.values[rows] @ weight + bias
    losses = np.logaddexp(0, logits) - embedded.labels[rows] * logits
    return float(np.average(losses, weights=_weights(embedded, rows)))


def _path(embedded: Embedded, rows: Ints, penalties: Floats) -> Iterator[tuple[Floats, float]]:
    from sklearn.linear_model import LogisticRegression

    x = embedded.values[rows]
    centre, spread = x.mean(axis=0), x.std(axis=0)
    # A channel that is all but silent in training must not be blown up in a new case.
    spread += 0.1 * spread.mean() + 1e-6
    x -= centre
    x /= spread
    weights = _weights(embedded, rows)
    regression = LogisticRegression(warm_start=True, max_iter=1000)
    for penalty in penalties:
        regression.set_params(C=1 / penalty).fit(x, embedded.labels[rows], weights)
        weight = regression.coef_[0].astype(np.float64) / spread
        yield weight, float(regression.intercept_[0] - weight @ centre)
