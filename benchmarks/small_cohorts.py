"""How cross-validation judges 120 patients of clinical-xi2022, with the real learners and gate.

    python -m benchmarks.small_cohorts TABLE LEARNER STUDIES [REPEATS] [--shuffled]

The true AUC is that of the model fitted on all 120, on the cases that it serves among the other
604 patients. REPEATS replaces the learner's own, for speed.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.auc import auc
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.scoring.cross_validation import cross_validate
from thyroflow.tasks.scoring.feature_table import labelled
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study

PATIENTS = 120
MODELS = {
    "candidates": 'learner = "logistic"\ncandidates = {stepwise = {learner = "stepwise"}}',
}


def xi2022_study(table, learner, repeats=None):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.toml")
        file.write_text(
            f'name = "xi"\nmethod = "clinical"\n[cohort]\ntable = {json.dumps(str(table))}\n'
            'outcome = "mal"\ncovariates = ["*"]\ncolumns = {patient_id = "id"}\n'
            'categorical = ["site", "echo_strength", "composition"]\n[holdout]\nshare = 0\n'
            f"[model]\n{MODELS.get(learner, f'learner = {learner!r}')}\n"
            + (f"repeats = {repeats}\n" if repeats else "")
        )
        return load_study(file)


def served(scored):
    return np.array([score.risk is not None for score in scored.scores])


def one_study(study, cohort, seed, *, shuffled):
    """The gate's result, and the true AUC."""
    rng = np.random.default_rng(seed)
    drawn = rng.choice(sorted({case.patient_id for case in cohort.cases}), PATIENTS, replace=False)
    number = {patient: at for at, patient in enumerate(drawn)}
    cases = [case for case in cohort.cases if case.patient_id in number]
    if shuffled:
        outcomes = rng.permutation([case.outcome for case in cases]).tolist()
        cases = [replace(case, outcome=x) for case, x in zip(cases, outcomes, strict=True)]
    patients = [number[case.patient_id] for case in cases]

    def fit(_, rows):
        some = [cases[row] for row in rows], [patients[row] for row in rows]
        return fit_scorer(study, study.extractor, cohort.schema, *some, 0, SerialExecutor()).scorer

    scored = cross_validate(fit, cases, patients, study.learner.seed)
    judged = labelled(cases, patients, cohort.schema, ())
    evidence = Evidence(judged, scored.risks.risk, served(scored), {}, 0, 0, 0.0, None)
    result = judge(replace(evidence, cross_validated=True), study.gate)
    if shuffled:
        return result, 0.5
    others = [case for case in cohort.cases if case.patient_id not in number]
    later = fit(None, range(len(cases))).score(others)
    outcome = np.array([case.outcome for case in others])
    return result, auc(outcome[served(later)], later.risks.risk[served(later)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("learner")
    parser.add_argument("studies", type=int)
    parser.add_argument("repeats", type=int, nargs="?")
    parser.add_argument("--shuffled", action="store_true")
    given = parser.parse_args()
    study = xi2022_study(given.table.absolute(), given.learner, given.repeats)
    cohort, started = read_cohort(study), time.process_time()
    found = [one_study(study, cohort, n, shuffled=given.shuffled) for n in range(given.studies)]
    unmet = Counter(
        c.name for r, _ in found for c in r.checks if c.verdict in ("fail", "insufficient")
    )
    print(
        f"{given.learner}{', shuffled' * given.shuffled}: {len(found)} studies, "
        f"{sum(result.verdict == 'pass' for result, _ in found)} passed, lower bound under the "
        f"true AUC in {sum(result.auc.low < true for result, true in found)}; mean AUC "
        f"{np.mean([result.auc.value for result, _ in found]):.3f}, true "
        f"{np.mean([true for _, true in found]):.3f}; unmet {dict(unmet)}; "
        f"{time.process_time() - started:.0f} CPU-seconds"
    )


if __name__ == "__main__":
    main()
