"""The model of every table learner: prepare, score, calibrate."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from thyroflow.tasks.core.dataset import Dataset, Floats
from thyroflow.tasks.core.learner import Model, Risks
from thyroflow.tasks.learners.calibration import PlattScaling
from thyroflow.tasks.learners.estimators import Estimator, load_estimator, save_estimator
from thyroflow.tasks.learners.preparation import Preparation


@dataclass(frozen=True, eq=False)
class TableModel(Model):
    kind: ClassVar[str] = "table"

    preparation: Preparation
    """Of just the terms that the estimator takes, in its order."""
    estimator: Estimator
    calibration: PlattScaling = field(default_factory=PlattScaling)
    compared: Mapping[str, "TableModel"] = field(default_factory=dict)
    """Simpler models. Their columns need not be `inputs`: each answers if the table has them."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.preparation.columns

    def predict(self, data: Dataset) -> Risks:
        present = set(data.table.columns)
        return Risks(
            np.where(self.preparation.knows(data), self._risk(data), np.nan),
            {n: m._risk(data) for n, m in self.compared.items() if present.issuperset(m.inputs)},
        )

    def _risk(self, data: Dataset) -> Floats:
        return self.calibration.apply(self.score(self.preparation.apply(data)))

    def score(self, x: Floats) -> Floats:
        """Of prepared cases, before calibration."""
        return self.preparation.rising(self.estimator.score, x)

    def rare_categories(self, stratum: str | None) -> Mapping[str, tuple[str, ...]]:
        return self.preparation.rare

    def sample(self) -> Dataset:
        return self.preparation.sample()

    def save(self, folder: Path) -> None:
        stored = {
            "calibration": asdict(self.calibration),
            "compared": list(self.compared),
            "preparation": self.preparation.to_json(),
        }
        text = json.dumps(stored, indent=1, allow_nan=False)
        (folder / "table.json").write_text(text, encoding="utf-8")
        save_estimator(self.estimator, folder / "estimator.npz")
        for number, model in enumerate(self.compared.values()):
            (folder / f"compared-{number}").mkdir()
            model.save(folder / f"compared-{number}")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = json.loads((folder / "table.json").read_text(encoding="utf-8"))
        return cls(
            Preparation.from_json(stored["preparation"]),
            load_estimator(folder / "estimator.npz"),
            PlattScaling(**stored["calibration"]),
            {
                name: TableModel.load(folder / f"compared-{number}")
                for number, name in enumerate(stored["compared"])
            },
        )
