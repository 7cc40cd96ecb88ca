"""Whether trying again gets a useless model promoted, and what the commands pass of honest ones.

python -m benchmarks.gate_tries useless|honest [DRAWS]

`useless` draws patients from clinical-xi2022, shuffles their outcomes and fits five learners with
four seeds each. Such a model knows nothing of the hold-out's outcomes, so every further shuffle of
those is another study. One counts as promoted if any of its twenty models passes the gate: the
ledger can only refuse more.

`honest` runs `train --promote` on such draws with their true outcomes, without servers.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tests.conftest import DATA
from tests.flows.studies import Files
from tests.gate.serverless import serverless
from tests.tasks.evaluation.cohorts import evidence_of
from tests.tasks.evaluation.xi2022 import read_cohort, read_table, split
from thyroflow.flows import api
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.auc import auc
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.study.model_table import build_learner

LEARNERS = ("logistic", "stepwise", "svm", "forest", "xgboost")
SEEDS = 4
SHUFFLES = 500


def useless(patients: int, draws: int) -> dict[str, float]:
    cohort, limits, promoted = read_cohort(DATA), Limits(), 0
    for draw in range(draws):
        rng = np.random.default_rng([patients, draw])
        chosen = rng.choice(np.unique(cohort.patients), patients, replace=False)
        sample = cohort.take(np.flatnonzero(np.isin(cohort.patients, chosen)))
        training, held = split(replace(sample, outcome=rng.permutation(sample.outcome)), rng)
        learners = [
            build_learner(name, {"seed": seed, "repeats": 1}, {})
            for name in LEARNERS
            for seed in range(SEEDS)
        ]
        models = [learner.fit(training, SerialExecutor()).model for learner in learners]
        risks = [model.predict(held.data).risk for model in models]
        for outcome in (rng.permutation(held.outcome) for _ in range(SHUFFLES)):
            promoted += any(
                judge(evidence_of(outcome, risk, held.patients), limits).verdict == "pass"
                for risk in risks
                if auc(outcome, risk) >= limits.min_auc
            )
    return {"promoted in twenty tries": promoted / (draws * SHUFFLES)}


def honest(patients: int, draws: int) -> dict[str, float]:
    table, counts = read_table(DATA).rename(columns={"id": "patient_id"}), Counter[str]()
    keys = f"""outcome = "mal"
covariates = {list(table.columns.drop(["patient_id", "mal"]))}
categorical = ["site", "echo_strength", "composition"]"""
    with tempfile.TemporaryDirectory() as scratch, serverless(Path(scratch) / "home"):
        for draw in range(draws):
            rng = np.random.default_rng([patients, draw])
            chosen = rng.choice(table.patient_id.unique(), patients, replace=False)
            files = Files.new(Path(scratch) / str(draw), "xi2022")
            files.save("cohort.csv", table[table.patient_id.isin(chosen)])
            result = api.train(files.write(keys, more="[model]\nrepeats = 1").study, promote=True)
            unmet = {check.name for check in result.checks if check.verdict != "pass"}
            counts["promoted"] += result.promoted
            counts["stopped by coverage alone"] += unmet == {"coverage"}
            counts.update(f"stopped by {name}" for name in unmet)
    return {name: count / draws for name, count in counts.items()}


if __name__ == "__main__":
    measure, draws = {"useless": (useless, 3), "honest": (honest, 100)}[sys.argv[1]]
    draws = int(sys.argv[2]) if len(sys.argv) > 2 else draws
    for patients in (170, 280):
        print(f"{patients} patients, {draws} draws")
        print(
            pd.Series(measure(patients, draws)).to_string(float_format="{:.2%}".format), flush=True
        )
