"""A model's networks and heads as files. Each `save` returns the JSON that its `load` needs."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from thyroflow.tasks.learners.calibration import Calibration
from thyroflow.tasks.learners.estimators import load_estimator, save_estimator
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.networks.heads import Head
from thyroflow.tasks.networks.mapping import Networks
from thyroflow.tasks.networks.trunk import Network, Trunk


def save_networks(networks: Networks, folder: Path) -> dict[str, Any]:
    trunks = list(dict.fromkeys(network.trunk for own in networks.values() for network in own))
    for number, trunk in enumerate(trunks):
        (folder / f"trunk-{number}.safetensors").write_bytes(save(dict(trunk.weights)))
    outputs = {m: np.array([[n.bias, *n.weight] for n in own]) for m, own in networks.items()}
    (folder / "outputs.safetensors").write_bytes(save({str(m): o for m, o in outputs.items()}))
    return {
        "backbones": [(trunk.backbone, trunk.frozen) for trunk in trunks],
        "trunks": {m: [trunks.index(n.trunk) for n in own] for m, own in networks.items()},
    }


def load_networks(stored: Mapping[str, Any], folder: Path) -> Networks:
    trunks = [
        Trunk(backbone, load((folder / f"trunk-{number}.safetensors").read_bytes()), frozen)
        for number, (backbone, frozen) in enumerate(stored["backbones"])
    ]
    outputs = load((folder / "outputs.safetensors").read_bytes())
    return {
        modality: [
            Network(trunks[number], output[1:], float(output[0]))
            for number, output in zip(numbers, outputs[modality], strict=True)
        ]
        for modality, numbers in stored["trunks"].items()
    }


def save_head(head: Head, path: Path) -> dict[str, Any]:
    save_estimator(head.estimator, path)
    return {
        "features": head.features,
        "preparation": head.preparation.to_json(),
        "calibration": asdict(head.calibration),
    }


def load_head(stored: Mapping[str, Any], path: Path) -> Head:
    return Head(
        tuple(stored["features"]),
        Preparation.from_json(stored["preparation"]),
        load_estimator(path),
        Calibration(**stored["calibration"]),
    )
