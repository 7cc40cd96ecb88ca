"""From pictures with their drawn outlines to an outliner, on a group of workers."""

import hashlib
from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Ints
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Checkpoints, Executor, Rank
from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.core.outline import NoduleOutlineOptions
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.networks.spec import Hyperparameters, Pixels, Weights
from thyroflow.tasks.outlines.spec import Training

MIN_PATIENTS = 20
_INNER_SHARE = 0.1
_PICTURES_SHOWN = 22_000
_SEED = 0
"""Not the learner's, so that a change under [model] trains no outliner."""
_OPTION = "weights under [outline]"


def learn(
    examples: Sequence[Arrays],
    patients: Sequence[int],
    options: NoduleOutlineOptions,
    executor: Executor,
) -> StoredNetwork:
    """Each example has a `view` and its `target`."""
    if (count := len(set(patients))) < MIN_PATIENTS:
        raise InputError(
            f"An outliner needs the boxes or masks of {MIN_PATIENTS} training patients, and there "
            f"are {count}. Add patients, or set learn = false under [outline]."
        )
    views = np.array([each["view"] for each in examples])
    targets = _joined(views, np.array([each["target"] for each in examples]))
    inner = inner_rows(patients)
    epochs = options.epochs or int(
        np.clip(round(_PICTURES_SHOWN / (len(views) - len(inner))), 8, 40)
    )
    small = options.backbone == "small"
    settings = Hyperparameters(
        epochs,
        patience=epochs,
        batch_size=4 if small else 8,
        learning_rate=5e-3 if small else 1.5e-3,
        momentum=0.9,
        warm_up=epochs / 20,
        if_diverging=f"Remove {_OPTION} to start from the default ones.",
    )
    start = None if small else _pretrained(options.weights)
    digest = hashlib.sha256(repr((options.backbone, settings)).encode())
    for array in (views, targets, inner, *(start or {}).values()):
        digest.update(array.tobytes())
    training = Training(
        options.backbone, settings, start, views, targets, inner, _SEED, digest.hexdigest()
    )
    (weights,) = executor.run_distributed(_train, training, [executor.checkpoints])
    return StoredNetwork.of(weights, backbone=options.backbone)


def inner_rows(patients: Sequence[int]) -> Ints:
    """Those of the patients that only choose the epoch."""
    each = np.random.default_rng(_SEED).permutation(np.unique(patients))
    return np.flatnonzero(np.isin(patients, each[: round(_INNER_SHARE * len(each))]))


def _joined(views: Pixels, targets: Pixels) -> Pixels:
    """A picture with two nodules has two rows, and neither nodule is background in the other's."""
    rows: dict[bytes, list[int]] = {}
    for row, view in enumerate(views):
        rows.setdefault(hashlib.sha256(view.tobytes()).digest(), []).append(row)
    for same in rows.values():
        targets[same] = targets[same].max(axis=0)
    return targets


def _pretrained(source: str) -> Weights:
    from thyroflow.tasks.networks.backbones import weights_of
    from thyroflow.tasks.networks.weights import published
    from thyroflow.tasks.outlines.network import OutlineNetwork

    stored, network = published(source, _OPTION), OutlineNetwork("resnet18")
    try:
        network.load_published(stored)
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{_OPTION}: {source} does not hold the layers of a ResNet-18 under timm's names. "
            "Remove the line for the default."
        ) from error
    return weights_of(network.encoder)


def _train(training: Training, checkpoints: Checkpoints, rank: Rank) -> Weights:
    from thyroflow.tasks.networks.trainer import train
    from thyroflow.tasks.outlines.objective import OutlineObjective

    return train(OutlineObjective(training), checkpoints, rank).best
