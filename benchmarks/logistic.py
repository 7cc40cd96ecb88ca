"""The 1,000 fits of `logistic` on clinical-xi2022, beside scikit-learn on the same folds.

Run as `python -m benchmarks.logistic`.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.measure import DATA, Ratio, cpu_seconds, print_ratios
from thyroflow.tasks.core.dataset import Dataset, Floats, Ints, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.learners.folds import join_folds, splits
from thyroflow.tasks.learners.logistic import Logistic

TARGET_SECONDS = 20
CATEGORIES = ["site", "echo_strength", "composition"]


def cohort() -> Labelled:
    whole = pd.read_csv(DATA / "clinical-xi2022" / "thyroid_clean.csv")
    table = whole.drop(columns=["id", "mal"]).astype(float)
    table[CATEGORIES] = whole[CATEGORIES].astype(str)
    outcome, patients = whole["mal"].to_numpy() == 1, whole["id"].to_numpy()
    return Labelled(Dataset(table, tuple(table)), outcome, patients)


def with_scikit_learn(training: Labelled, folds: Ints) -> Floats:
    """The same fits on a matrix that is encoded once, with no pipeline or pandas in the loop."""
    table = training.data.table
    references = [f"{name}_{table[name].mode()[0]}" for name in CATEGORIES]
    x = pd.get_dummies(table, dtype=float).drop(columns=references).to_numpy()
    numbers = ~np.isin(x, (0, 1)).all(axis=0)
    risks = []
    for fitting, held_out in splits(folds):
        z = x.copy()
        z[:, numbers] = StandardScaler().fit(x[fitting][:, numbers]).transform(x[:, numbers])
        model = LogisticRegression(solver="newton-cholesky")
        model.fit(z[fitting], training.outcome[fitting])
        risks.append(model.predict_proba(z[held_out])[:, 1])
    return join_folds(folds, risks)


def main() -> None:
    training, learner = cohort(), Logistic()
    with threadpool_limits(1):
        ours = learner.fit(training, SerialExecutor()).out_of_fold
        apart = np.abs(with_scikit_learn(training, ours.folds[:5]) - ours.risks[:5]).max()
        seconds = cpu_seconds(lambda: learner.fit(training, SerialExecutor()), warm=False)
        peer = cpu_seconds(lambda: with_scikit_learn(training, ours.folds), 1, warm=False)
    print_ratios("scikit-learn", [Ratio("1,000 fits on clinical-xi2022", "CPU-s", peer, seconds)])
    print(f"\nUnder {TARGET_SECONDS} CPU-s: {'met' if seconds < TARGET_SECONDS else 'MISSED'}.")
    print(f"Largest difference in an out-of-fold risk: {apart:.1g}.")


if __name__ == "__main__":
    main()
