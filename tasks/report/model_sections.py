"""The sections that depend on the learner: about its training, a validation, or one case."""

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.learner import Fit, Model
from thyroflow.tasks.evaluation.profile import Profile, standing
from thyroflow.tasks.report.sections import Section


def training_sections(fit: Fit) -> list[Section]:
    return list(fit.sections())


def validation_sections(model: Model, cases: Labelled) -> list[Section]:
    return list(model.assess(cases))


def explanation_sections(
    model: Model, profile: Profile, case: Dataset, risk: float | None
) -> list[Section]:
    """Why the one case in `case` got its risk, and where it lies among the training patients."""
    among = standing(profile, case.table, model.inputs, float("nan") if risk is None else risk)
    return [*(() if risk is None else model.explain(case)), among]
