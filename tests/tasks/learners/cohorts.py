"""Cohorts for the learners' tests, and ways to look into their sections."""

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.report.model_sections import risk_sections
from thyroflow.tasks.study.model_table import build_learner


def synthetic(patients=160, *, seed=0, noise=6, blanks=0.03):
    """Age, class, `signal` and `weak` bear on the outcome. Every fourth patient has two cases."""
    rng = np.random.default_rng(seed)
    owner = np.concatenate([np.arange(patients), np.arange(0, patients, 4)])
    n = len(owner)
    table = pd.DataFrame(
        {
            "age": rng.normal(50, 12, patients)[owner],
            "sex": rng.choice(["F", "M"], patients, p=[0.7, 0.3])[owner],
            "class": rng.choice(["low", "mid", "high"], n, p=[0.5, 0.3, 0.2]),
            "signal": rng.normal(1000, 50, n),
            "weak": rng.normal(0, 0.01, n),
            **{f"noise_{at}": rng.normal(size=n) for at in range(noise)},
            "constant": 3.0,
        }
    )
    log_odds = (
        0.05 * (table["age"] - 50)
        + table["class"].map({"low": -0.9, "mid": 0.0, "high": 1.2})
        + 0.03 * (table["signal"] - 1000)
        + 60 * table["weak"]
    )
    outcome = rng.random(n) < 1 / (1 + np.exp(-log_odds.to_numpy()))
    table = table.mask(rng.random(table.shape) < blanks)
    covariates, features = tuple(table.columns[:3]), tuple(table.columns[3:])
    return Labelled(Dataset(table, covariates, features), outcome, owner)


def noise(patients, *, seed, features=1000):
    """Shuffled outcomes. A patient's two cases are near copies, so folds by case would cheat."""
    rng = np.random.default_rng(seed)
    owner = np.concatenate([np.arange(patients), np.arange(0, patients, 3)])
    x = rng.normal(size=(patients, features))[owner] + rng.normal(0, 0.1, (len(owner), features))
    table = pd.DataFrame(x, columns=[f"noise_{at}" for at in range(features)])
    outcome = rng.permutation(np.arange(patients) < 0.4 * patients)[owner]
    return Labelled(Dataset(table, features=tuple(table)), outcome, owner)


def xi2022(data):
    whole = pd.read_csv(data / "clinical-xi2022" / "thyroid_clean.csv")
    table = whole.drop(columns=["id", "mal"]).astype(float)
    for column in ("site", "echo_strength", "composition"):
        table[column] = whole[column].astype(str)
    outcome, patients = whole["mal"].to_numpy() == 1, whole["id"].to_numpy()
    return Labelled(Dataset(table, tuple(table)), outcome, patients)


def fitted(name, training, **options):
    return build_learner(name, options, {}).fit(training, SerialExecutor())


def explained(model, training, case):
    """The sections on one case. The training patients' average risk is their prevalence."""
    profile = Profile.of(training.data.table, training.outcome.astype(float), 0)
    return risk_sections(model, profile, case)


def blocks(sections, kind):
    return [block for section in sections for block in section.blocks if block.kind == kind]


def figure(sections, name):
    (found,) = (block for block in blocks(sections, "figure") if block.name == name)
    return found


def frame(table):
    return pd.DataFrame(list(table.rows), columns=list(table.header))


def table_with(sections, heading):
    return frame(next(table for table in blocks(sections, "table") if heading in table.header))


def words(sections):
    return " ".join(block.text for block in blocks(sections, "text"))
