"""How often the gate passes honest, miscalibrated and useless models.

python -m benchmarks.gate_rates [DRAWS]

Each draw takes patients from clinical-xi2022, holds some out as `train` would, and fits `logistic`
on the others with one repeat of its folds.
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from tests.conftest import DATA
from tests.tasks.evaluation.cohorts import evidence_of
from tests.tasks.evaluation.xi2022 import read_cohort, split
from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.verdict import Verdict
from thyroflow.tasks.learners.logistic import Logistic


def rates(cohort: Labelled, patients: int, draws: int) -> dict[str, float]:
    counts: Counter[str] = Counter()
    for seed in range(draws):
        rng = np.random.default_rng([patients, seed])
        chosen = rng.choice(np.unique(cohort.patients), patients, replace=False)
        sample = cohort.take(np.flatnonzero(np.isin(cohort.patients, chosen)))
        honest = _verdicts(sample, rng, odds=(1, 2))
        (useless,) = _verdicts(replace(sample, outcome=rng.permutation(sample.outcome)), rng, (1,))
        counts["honest passes"] += not honest[0]
        for name in ("sample", "discrimination", "calibration"):
            counts[f"honest is stopped by {name}"] += name in honest[0]
        counts["doubled odds fail calibration"] += "calibration" in honest[1]
        counts["shuffled outcomes pass"] += not useless
    return {name: count / draws for name, count in counts.items()}


def _verdicts(sample: Labelled, rng: np.random.Generator, odds: tuple[int, ...]) -> list[set[str]]:
    """The checks that do not pass, with the model's odds multiplied by each factor."""
    training, held = split(sample, rng)
    risk = Logistic(repeats=1).fit(training, SerialExecutor()).model.predict(held.data).risk
    judgements = [
        judge(evidence_of(held.outcome, k * risk / (1 + (k - 1) * risk), held.patients), Limits())
        for k in odds
    ]
    return [{c.name for c in each.checks if c.verdict != Verdict.PASS} for each in judgements]


if __name__ == "__main__":
    draws = int(sys.argv[1]) if len(sys.argv) > 1 else 700
    cohort = read_cohort(DATA)
    table = pd.DataFrame({patients: rates(cohort, patients, draws) for patients in (170, 280, 450)})
    print(f"{draws} draws for each number of patients")
    print(table.to_string(float_format="{:.1%}".format))
