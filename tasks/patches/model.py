"""The folds' networks, and the head that turns their heat maps into a risk."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load, save

from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.core.learner import Model, Risks
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import load_estimator, save_estimator
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.networks.encoder import Encoder, Network
from thyroflow.tasks.patches.dataset import Modality, PatchDataset, modalities_of
from thyroflow.tasks.patches.heads import Head
from thyroflow.tasks.patches.heat_maps import Networks, case_features, patch_risks


@dataclass(frozen=True, eq=False)
class PatchModel(Model):
    kind: ClassVar[str] = "patch-network"
    heavy: ClassVar[bool] = True

    patch_px: int
    networks: Networks
    head: Head
    simpler_heads: Mapping[str, Head]
    """Such as "colour alone"."""
    simpler_tables: Mapping[str, TableModel]
    """The covariates alone."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.head.preparation.columns

    def covers(self, case: Sequence[Arrays]) -> bool:
        """Colour decides which patches are kept, so a model of RI alone must not meet it."""
        return modalities_of(case)[: len(self.networks)] == tuple(self.networks)

    def heat(self, patches: PatchDataset) -> dict[Modality, Floats]:
        """Each modality's risks, as (folds, patches)."""
        numbers = np.arange(len(patches))
        return {m: patch_risks(own, patches, m, numbers) for m, own in self.networks.items()}

    def predict(self, data: Dataset) -> Risks:
        cases = data.arrays or ((),) * len(data)
        rows = np.flatnonzero(self.head.preparation.knows(data) & [self.covers(c) for c in cases])
        heads = [self.head, *self.simpler_heads.values()]
        risks = np.full((len(heads), len(data)), np.nan)
        if len(rows):
            patches, covered = PatchDataset.of([cases[row] for row in rows]), data.take(rows)
            heat = self.heat(patches)
            maps = [case_features(patches, case, heat) for case in range(len(rows))]
            by_fold = list(zip(*maps, strict=True))
            risks[:, rows] = [
                np.mean([h.risks(m, covered) for m in by_fold], axis=0) for h in heads
            ]
        tables = {
            name: model.predict(data).risk
            for name, model in self.simpler_tables.items()
            if set(model.inputs) <= set(data.table.columns)
        }
        return Risks(risks[0], dict(zip(self.simpler_heads, risks[1:], strict=True)) | tables)

    def sample(self) -> Dataset:
        """Two patches a case, in patterns of whole numbers that no library can change."""
        covariates = self.head.preparation.sample()
        y, x, channel = np.ogrid[: self.patch_px, : self.patch_px, :3]

        def case(number: int) -> tuple[Arrays, ...]:
            rings = [(x * x + (y - 9 * n) ** 2) // (16 << number) + 20 * channel for n in (0, 1)]
            colour = (240 - np.array(rings) % (60 + 50 * number)).astype(np.uint8)
            pixels = {"colour": colour, "ri": 255 - colour[..., 0]}
            layout = {"cells": np.array([[0, 0, 0], [0, 0, 1]]), "grid": np.ones(2)}
            return ({modality: pixels[modality] for modality in self.networks} | layout,)

        arrays = tuple(map(case, range(len(covariates))))
        return Dataset(covariates.table, covariates.covariates, arrays=arrays)

    def save(self, folder: Path) -> None:
        heads = [self.head, *self.simpler_heads.values()]
        stored = {
            "patch_px": self.patch_px,
            "networks": _save_networks(self.networks, folder),
            "heads": [_save_head(h, folder / f"head-{n}.npz") for n, h in enumerate(heads)],
            "simpler_heads": list(self.simpler_heads),
            "simpler_tables": list(self.simpler_tables),
        }
        (folder / "networks.json").write_text(json.dumps(stored, indent=1), encoding="utf-8")
        for number, model in enumerate(self.simpler_tables.values()):
            (folder / f"table-{number}").mkdir()
            model.save(folder / f"table-{number}")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / "networks.json").read_text(encoding="utf-8"))
        head, *simpler = (
            _load_head(each, folder / f"head-{number}.npz")
            for number, each in enumerate(stored["heads"])
        )
        return cls(
            stored["patch_px"],
            _load_networks(stored["networks"], folder),
            head,
            dict(zip(stored["simpler_heads"], simpler, strict=True)),
            {
                name: TableModel.load(folder / f"table-{number}")
                for number, name in enumerate(stored["simpler_tables"])
            },
        )


def _save_networks(networks: Networks, folder: Path) -> dict[str, Any]:
    encoders = list(dict.fromkeys(network.encoder for own in networks.values() for network in own))
    for number, encoder in enumerate(encoders):
        (folder / f"trunk-{number}.safetensors").write_bytes(save(dict(encoder.weights)))
    outputs = {m: np.array([[n.bias, *n.weight] for n in own]) for m, own in networks.items()}
    (folder / "outputs.safetensors").write_bytes(save({str(m): o for m, o in outputs.items()}))
    return {
        "backbones": [(encoder.backbone, encoder.frozen) for encoder in encoders],
        "trunks": {m: [encoders.index(n.encoder) for n in own] for m, own in networks.items()},
    }


def _load_networks(stored: Mapping[str, Any], folder: Path) -> Networks:
    encoders = [
        Encoder(backbone, load((folder / f"trunk-{number}.safetensors").read_bytes()), frozen)
        for number, (backbone, frozen) in enumerate(stored["backbones"])
    ]
    outputs = load((folder / "outputs.safetensors").read_bytes())
    return {
        modality: [
            Network(encoders[number], output[1:], float(output[0]))
            for number, output in zip(numbers, outputs[modality], strict=True)
        ]
        for modality, numbers in stored["trunks"].items()
    }


def _save_head(head: Head, path: Path) -> dict[str, Any]:
    save_estimator(head.estimator, path)
    return {
        "features": head.features,
        "preparation": head.preparation.to_json(),
        "calibration": asdict(head.calibration),
    }


def _load_head(stored: Mapping[str, Any], path: Path) -> Head:
    return Head(
        tuple(stored["features"]),
        Preparation.from_json(stored["preparation"]),
        load_estimator(path),
        PlattScaling(**stored["calibration"]),
    )
