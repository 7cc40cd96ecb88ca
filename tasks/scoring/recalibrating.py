"""From a scorer and another site's cases to a scorer for that site."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.methods.recalibration import Recalibration
from thyroflow.tasks.scoring.fitting import Fitted, fit_scorer
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.schema import TableSchema


def recalibrated(
    study: Study,
    earlier: Scorer,
    schema: TableSchema,
    cases: Sequence[Case],
    patients: Sequence[int],
    risk: Floats,
    rejected_share: float,
    executor: Executor,
) -> Fitted:
    """`risk` is the earlier model's for `cases`. Of the study, only `[thresholds]` counts."""
    learner = Recalibration(model=earlier.model, risk=risk)
    study = study.model_copy(update={"learner": learner, "method": earlier.manifest.method})
    # A feature that no case has here is still one that the model reads.
    values = dict.fromkeys(earlier.manifest.features, np.nan) | dict(cases[0].features.values)
    cases = [replace(cases[0], features=replace(cases[0].features, values=values)), *cases[1:]]
    return fit_scorer(study, earlier.extractor, schema, cases, patients, rejected_share, executor)
