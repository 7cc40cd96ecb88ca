"""A table model that knows its columns' families."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Dataset
from thyroflow.tasks.learners.contributions import contributions
from thyroflow.tasks.learners.screening import column_numbers
from thyroflow.tasks.learners.table_model import TableModel
from thyroflow.tasks.report.figures import table
from thyroflow.tasks.report.sections import Section


@dataclass(frozen=True, eq=False)
class ConsensusModel(TableModel):
    kind: ClassVar[str] = "consensus-svm"

    families: Mapping[str, str] = field(default_factory=dict)
    """By column of `inputs`."""

    def explain(self, case: Dataset) -> Sequence[Section]:
        """One of a hundred textures means little to a clinician, but its family does."""
        by_column = super().explain(case)
        if len(set(self.families.values())) < 2 or np.isnan(self.predict(case).risk[0]):
            return by_column
        (x,), columns = self.preparation.apply(case), column_numbers(self.preparation.terms)
        pushes = contributions(self.estimator, x, self.preparation.typical(), columns)
        family = pd.Index([self.families[column] for column in self.inputs], name="family")
        grouped = pd.Series(self.calibration.slope * pushes, family).groupby("family")
        sums = pd.DataFrame({"columns": grouped.size(), "change in log odds": grouped.sum()})
        sums = sums.sort_values("change in log odds", key=np.abs, ascending=False).reset_index()
        caption = "The columns' parts, added up by family. A positive change raises the risk."
        return [*by_column, Section(title="By family", blocks=(table(caption, sums),))]

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "families.json").write_text(json.dumps(dict(self.families)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        families = json.loads((folder / "families.json").read_text(encoding="utf-8"))
        return replace(super().load(folder), families=families)
