"""A table model that knows its columns' families, which are the first words of their names."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from thyroflow.tasks.core.dataset import Texts
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.table_model import TableModel

_MAX_FAMILIES = 16


@dataclass(frozen=True, eq=False)
class ConsensusModel(TableModel):
    kind: ClassVar[str] = "consensus-svm"

    families: Mapping[str, str] = field(default_factory=dict)
    """By column of `inputs`."""

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / "families.json").write_text(json.dumps(dict(self.families)), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        families = json.loads((folder / "families.json").read_text(encoding="utf-8"))
        return replace(super().load(folder), families=families)


def families_of(design: Design) -> Texts:
    """(terms,). Covariates are `demographic`, but for `site`, which says where the nodule is."""
    columns = [term.column for term in design.terms]
    words = [column.partition("_")[0] for column in columns]
    sizes = Counter(word for word, own in zip(words, design.is_feature, strict=True) if own)
    known = {word for word, size in sizes.most_common(_MAX_FAMILIES) if size > 1}
    features = [word if word in known else "other" for word in words]
    covariates = ["position" if name.lower() == "site" else "demographic" for name in columns]
    return np.where(design.is_feature, np.array(features, str), np.array(covariates, str))
