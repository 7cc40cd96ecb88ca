"""Whether the training cohort was large enough for its model."""

import numpy as np

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.auc import patients_by_outcome
from thyroflow.tasks.evaluation.sample_size import expected_r_squared, riley
from thyroflow.tasks.report.sections import Section, Table, Text, Topic

_TITLE = "Sample size"


def cohort_size(training: Labelled, out_of_fold: OutOfFold, parameters: int) -> Topic:
    known = ~np.isnan(out_of_fold.risk)
    outcome, patients = training.outcome[known], training.patients[known]
    if parameters < 1 or len(set(outcome)) < 2:
        text = "Riley's criteria do not apply: no table of predictors was fitted to two outcomes."
        return Topic(Section(title=_TITLE, blocks=(Text(text=text),)))
    r_squared = expected_r_squared(outcome, out_of_fold.risk[known])
    criteria = riley(parameters, float(outcome.mean()), r_squared)
    had, rarer = len(set(patients)), min(patients_by_outcome(outcome, patients))
    enough = had >= criteria.needed
    text = (
        f"The training cohort was {'large enough' if enough else 'too small'} by Riley's criteria: "
        f"it had {had:,} patients, and {parameters:,} candidate parameters call for "
        f"{criteria.needed:,}. That is {rarer / parameters:.2g} patients of the rarer outcome "
        "per parameter."
    )
    if not enough:
        text += (
            " Expect the model to change when patients are added. The validation figures above "
            "hold all the same, since no patient was judged by a model that had seen them."
        )
    table = Table(
        caption=(
            f"Riley's criteria at a prevalence of {outcome.mean():.0%} and a Cox-Snell R² of "
            f"{r_squared:.2f}. They were made for regression: a flexible learner needs more."
        ),
        header=("Aim", "Patients needed", "Met"),
        rows=tuple(
            (aim, needed, "yes" if had >= needed else "no")
            for aim, needed in (
                ("Overfitting calls for at most 10% shrinkage", criteria.shrinkage),
                ("Nagelkerke's R² is at most 0.05 too high", criteria.optimism),
                ("The overall risk is known within ±0.05", criteria.prevalence),
            )
        ),
    )
    metrics = {"riley.needed": criteria.needed, "riley.patients": had, "riley.r2": r_squared}
    return Topic(Section(title=_TITLE, blocks=(Text(text=text), table)), metrics)
