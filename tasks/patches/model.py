"""The folds' networks, and the head that turns their heat maps into a risk."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from safetensors.numpy import load, save

from thyroflow.tasks.core.dataset import Dataset, Floats, Ints
from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.core.learner import Model, Risks
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import load_estimator, save_estimator
from thyroflow.tasks.learners.preparation import Preparation
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.networks.encoder import Encoder, Network, Singles
from thyroflow.tasks.patches.dataset import Modality, PatchDataset, modalities_of
from thyroflow.tasks.patches.heads import Head
from thyroflow.tasks.patches.heat_maps import Networks, case_features, mapped_patches, patch_risks

_EMBEDDED_PATCHES = 32
"""At most, of one case. They tell its stain and scale as well as thousands would."""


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
        rows, patches = self._covered(data)
        parts = [(rows, self._predict(data.take(rows), patches))] if len(rows) else []
        own = Risks.joined(len(data), parts)
        tables = {
            name: model.predict(data).risk
            for name, model in self.simpler_tables.items()
            if set(model.inputs) <= set(data.table.columns)
        }
        blank = dict.fromkeys(self.simpler_heads, np.full(len(data), np.nan))
        return replace(own, compared={**blank, **own.compared, **tables})

    def embed(self, data: Dataset) -> Floats | None:
        rows, patches = self._covered(data)
        if not len(rows):
            return None
        some = _some_of_each(patches)
        found = [mapped_patches(n[:1], patches, m, some, some)[1] for m, n in self.networks.items()]
        own = Risks(np.zeros(len(rows)), embedding=_case_means(patches, some, found))
        return Risks.joined(len(data), [(rows, own)]).embedding

    def rare_categories(self, stratum: str | None) -> Mapping[str, tuple[str, ...]]:
        return self.head.preparation.rare

    def _covered(self, data: Dataset) -> tuple[Ints, PatchDataset]:
        cases = data.arrays or ((),) * len(data)
        rows = np.flatnonzero(self.head.preparation.knows(data) & [self.covers(c) for c in cases])
        return rows, PatchDataset.of([cases[row] for row in rows])

    def _predict(self, data: Dataset, patches: PatchDataset) -> Risks:
        numbers, some, cases = np.arange(len(patches)), _some_of_each(patches), range(len(data))
        found = {m: mapped_patches(n, patches, m, numbers, some) for m, n in self.networks.items()}
        heat = {modality: risks for modality, (risks, _) in found.items()}
        by_fold = list(zip(*(case_features(patches, case, heat) for case in cases), strict=True))
        risk, *simpler = (
            np.mean([head.risks(maps, data) for maps in by_fold], axis=0)
            for head in (self.head, *self.simpler_heads.values())
        )
        return Risks(
            risk,
            dict(zip(self.simpler_heads, simpler, strict=True)),
            embedding=_case_means(patches, some, [embedded for _, embedded in found.values()]),
            patches={
                m: np.split(h.mean(axis=0), patches.case_starts[1:-1]) for m, h in heat.items()
            },
        )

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


def _some_of_each(patches: PatchDataset) -> Ints:
    """Patches from all over each case, in rising order."""
    return np.concatenate(
        [
            patches.in_case(case)[:: -(-count // _EMBEDDED_PATCHES)]
            for case, count in enumerate(patches.counts)
        ]
    )


def _case_means(patches: PatchDataset, numbers: Ints, by_modality: Sequence[Singles]) -> Floats:
    _, first, counts = np.unique(patches.case_of(numbers), return_index=True, return_counts=True)
    means: Floats = np.add.reduceat(np.hstack(by_modality).astype(float), first) / counts[:, None]
    return means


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
