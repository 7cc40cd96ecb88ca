"""The learner `patch-network`."""

from typing import Literal, Self

from pydantic import (
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner
from thyroflow.tasks.core.options import StudyPath
from thyroflow.tasks.networks.trunk import Backbone
from thyroflow.tasks.networks.weights import DEFAULTS, HUB_NAME, NONE


class PatchNetwork(Learner):
    backbone: Backbone = "densenet169"
    """densenet169, densenet121, or small: three layers, for demos."""
    weights: str | None = None
    """A name on the Hugging Face hub, a folder or "none"; by default timm's ImageNet weights."""
    train_layers: Literal["all", "head"] = "all"
    """all, or head: only the last layer, which is the practical choice without a GPU."""
    head: Literal["xgboost", "forest", "svm", "mlp"] = "xgboost"
    """What turns heat maps into a risk: xgboost, forest, svm or mlp."""
    folds: int = Field(3, ge=2, le=10)
    """Folds by patient, each with a network per modality."""
    epochs: int = Field(200, ge=1)
    """At most, when all layers are trained."""
    patience: int = Field(15, ge=1)
    """Stop after this many epochs without a lower loss on the inner patients."""
    batch_size: int = Field(32, ge=2, le=4096)
    """Patches per step, over all workers together."""
    learning_rate: float = Field(2e-4, gt=0, le=1)
    """Adam's at the start; it falls along a cosine."""

    @field_validator("weights")
    @classmethod
    def _located(cls, weights: str | None, info: ValidationInfo) -> str | None:
        if weights is None or weights.casefold() == NONE:
            return weights and NONE
        folder = TypeAdapter(StudyPath).validate_python(weights, context=info.context)
        return weights if HUB_NAME.fullmatch(weights) and not folder.is_dir() else str(folder)

    @model_validator(mode="after")
    def _has_trunk(self) -> Self:
        if self.train_layers == "head" and self.source == NONE:
            raise ValueError('train_layers = "head" needs trained weights: set weights')
        return self

    @property
    def source(self) -> str:
        return self.weights or DEFAULTS[self.backbone]

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        from thyroflow.tasks.networks.fitting import fit

        return fit(self, training, executor)
