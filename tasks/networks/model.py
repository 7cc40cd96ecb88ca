"""The folds' networks, and the head that turns their heat maps into a risk."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.core.learner import Model, Risks
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.networks import storage
from thyroflow.tasks.networks.heads import Head
from thyroflow.tasks.networks.mapping import Networks, case_features, patch_risks
from thyroflow.tasks.networks.patches import Modality, Patches, modalities_of
from thyroflow.tasks.report.sections import Section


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

    def heat(self, patches: Patches) -> dict[Modality, Floats]:
        """Each modality's risks, as (folds, patches)."""
        numbers = np.arange(len(patches))
        return {m: patch_risks(own, patches, m, numbers) for m, own in self.networks.items()}

    def predict(self, data: Dataset) -> Risks:
        cases = data.arrays or ((),) * len(data)
        rows = np.flatnonzero(self.head.preparation.knows(data) & [self.covers(c) for c in cases])
        heads = [self.head, *self.simpler_heads.values()]
        risks = np.full((len(heads), len(data)), np.nan)
        if len(rows):
            patches, covered = Patches.of([cases[row] for row in rows]), data.take(rows)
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

    def explain(self, case: Dataset) -> Sequence[Section]:
        from thyroflow.tasks.networks.sections.explanation import explanation

        return explanation(self, case)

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
            "networks": storage.save_networks(self.networks, folder),
            "heads": [storage.save_head(h, folder / f"head-{n}.npz") for n, h in enumerate(heads)],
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
            storage.load_head(each, folder / f"head-{number}.npz")
            for number, each in enumerate(stored["heads"])
        )
        return cls(
            stored["patch_px"],
            storage.load_networks(stored["networks"], folder),
            head,
            dict(zip(stored["simpler_heads"], simpler, strict=True)),
            {
                name: TableModel.load(folder / f"table-{number}")
                for number, name in enumerate(stored["simpler_tables"])
            },
        )
