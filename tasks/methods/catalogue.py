"""Learners and stored models by name. Each is imported only when it is asked for."""

import json
from pathlib import Path
from pkgutil import resolve_name

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.learner import Learner, Model
from thyroflow.tasks.core.text import quoted, suggestion

LEARNERS = {
    "logistic": "thyroflow.tasks.learners.logistic:Logistic",
    "lasso-nomogram": "thyroflow.tasks.learners.nomogram:LassoNomogram",
    "stepwise": "thyroflow.tasks.learners.stepwise:Stepwise",
    "equation": "thyroflow.tasks.learners.equation:Equation",
    "forest": "thyroflow.tasks.learners.nonlinear:ForestLearner",
    "xgboost": "thyroflow.tasks.learners.nonlinear:XgboostLearner",
    "svm": "thyroflow.tasks.learners.nonlinear:SvmLearner",
    "mlp": "thyroflow.tasks.learners.nonlinear:MlpLearner",
    "consensus-svm": "thyroflow.tasks.learners.consensus:ConsensusSvm",
    "patch-network": "thyroflow.tasks.patches.learner:PatchNetwork",
}

_MODELS = {
    "table": "thyroflow.tasks.learners.table_model:TableModel",
    "lasso-nomogram": "thyroflow.tasks.learners.nomogram:NomogramModel",
    "per-stratum": "thyroflow.tasks.methods.per_stratum:StratumModels",
    "consensus-svm": "thyroflow.tasks.learners.consensus:ConsensusModel",
    "patch-network": "thyroflow.tasks.patches.model:PatchModel",
}

_FORMAT = 1


def learner_class(name: str) -> type[Learner]:
    if name not in LEARNERS:
        hint = suggestion(name, LEARNERS) or f" Choose from {', '.join(LEARNERS)}."
        raise InputError(f"There is no learner called {quoted(name)}.{hint}")
    found: type[Learner] = resolve_name(LEARNERS[name])
    return found


def save_model(model: Model, folder: Path) -> None:
    """Write `model` and its kind into `folder`, which is empty or does not exist yet."""
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder)
    stamp = {"kind": model.kind, "format": _FORMAT}
    (folder / "kind.json").write_text(json.dumps(stamp), encoding="utf-8")


def load_model(folder: Path) -> Model:
    """The file only chooses among the kinds listed here, so it cannot name code to import."""
    stamp = json.loads((folder / "kind.json").read_text(encoding="utf-8"))
    if stamp["kind"] not in _MODELS or stamp["format"] != _FORMAT:
        raise InputError(
            f"This thyroflow cannot read a model of kind {stamp['kind']} in format "
            f"{stamp['format']}. Use the release that trained it, or a later one."
        )
    kind: type[Model] = resolve_name(_MODELS[stamp["kind"]])
    return kind.load(folder)
