"""Fitted functions from a prepared matrix to scores, kept as plain arrays.

scikit-learn and XGBoost fit them; only NumPy evaluates them. A score is a log odds or a margin
that still needs `Calibration`.
"""

from dataclasses import fields
from pathlib import Path

import numpy as np

from thyroflow.tasks.learners.estimators.linear import Linear
from thyroflow.tasks.learners.estimators.mlp import Mlp, fit_mlp
from thyroflow.tasks.learners.estimators.svm import Svm, fit_svm
from thyroflow.tasks.learners.estimators.trees import Boosted, Forest, fit_forest, fit_xgboost

__all__ = [
    "Estimator",
    "Linear",
    "fit_forest",
    "fit_mlp",
    "fit_svm",
    "fit_xgboost",
    "load_estimator",
    "save_estimator",
]

Estimator = Linear | Forest | Boosted | Svm | Mlp

_KINDS: dict[str, type[Estimator]] = {
    "linear": Linear,
    "forest": Forest,
    "boosted": Boosted,
    "svm": Svm,
    "mlp": Mlp,
}


def save_estimator(estimator: Estimator, path: Path) -> None:
    """Write one `.npz` file: the kind, and an array for each field."""
    (kind,) = (name for name, known in _KINDS.items() if known is type(estimator))
    arrays = {field.name: getattr(estimator, field.name) for field in fields(estimator)}
    np.savez_compressed(path, allow_pickle=False, kind=kind, **arrays)


def load_estimator(path: Path) -> Estimator:
    with np.load(path, allow_pickle=False) as stored:
        kind = _KINDS[str(stored["kind"])]
        return kind(**{field.name: stored[field.name][()] for field in fields(kind)})
