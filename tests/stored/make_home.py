"""Store a small synthetic home with the installed release, for later releases to open.

python tests/stored/make_home.py /tmp/stored tests/stored/0.1.0.tar.xz

It uses only the documented API. An archive is made once, by its release, and never again.
"""

import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pandas as pd

from thyroflow.flows import api
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.synthetic import demo_of

PATIENTS = {"clinical": 300, "ct-nomogram": 100, "cytology-cnn": 100}
SMALL_COHORT_GATE = """
[holdout]
share = 0.4

[gate]
min_patients = 5
min_auc = 0.5
min_stratum_auc = 0.5
max_intercept = 3
min_slope = 0.05
max_slope = 20
"""
STUDY = """name = "synthetic-{method}"
method = "{method}"

[schedule]
settle_seconds = 0
timezone = "UTC"

[cohort]
table = "cohort.csv"
outcome = "malignant"
covariates = {covariates}
{settings}
"""


def generate(method, folder, patients, seed):
    folder.mkdir(parents=True, exist_ok=True)
    cases = demo_of(method).generate(folder, patients, seed)
    for file in folder.glob("ct/*unenhanced*"):
        file.unlink()
    return cases.drop(columns=cases.filter(like="unenhanced").columns)


def drop(method, folder, count, seed):
    """Put new cases in a folder of the inbox, and return their diagnoses."""
    cases = generate(method, folder, count, seed).head(count)
    cases.drop(columns="malignant").to_csv(folder / "cases.csv", index=False)
    return cases[["case_id", "malignant"]]


def run_study(method, folder):
    demo, study = demo_of(method), folder / "study.toml"
    cohort = generate(method, folder, PATIENTS.get(method, 60), 0)
    cohort.to_csv(folder / "cohort.csv", index=False)
    settings = re.sub('strata = "bethesda"|"unenhanced", ', "", demo.settings) + SMALL_COHORT_GATE
    study.write_text(
        STUDY.format(method=method, covariates=json.dumps(demo.covariates), settings=settings)
    )
    while not api.train(study, promote=True).promoted:
        cohort = pd.concat([cohort, generate(method, folder, 20, len(cohort))])
        cohort.to_csv(folder / "cohort.csv", index=False)

    gone = drop(method, folder / "inbox/gone", 4, 1)
    api.score_inbox(study)
    shutil.rmtree(folder / "inbox/gone")
    if method == "clinical":
        api.train(study)
        api.promote(study, override="A synthetic override.")
        drop(method, folder / "inbox/withdrawn", 3, 3)
        api.score_inbox(study)
        api.rollback(study, "A synthetic rollback.")
        (folder / "inbox/broken.csv").write_text("nothing,useful\n1,2\n")
        api.validate(study, generate(method, folder, 150, 4), version=1)
    kept = drop(method, folder / "inbox/kept", 3, 2)
    api.score_inbox(study)
    api.outcomes(study, gone)
    api.outcomes(study, kept.head(1))
    scores = api.score(study, folder / "inbox/kept/cases.csv").table
    assert scores.risk.notna().any()
    return {
        "history": api.history(study).model_dump(mode="json"),
        "risks": json.loads(scores.set_index("case_id").risk.to_json(double_precision=15)),
    }


def retrained_counts(root, method):
    """What a retraining takes in, learnt from a copy of the home."""
    trained = api.retrain(root / method / "study.toml", home=root / "trial").trained
    return trained.counts


def main(root, archive):
    root.mkdir()
    os.environ.update(THYROFLOW_HOME=str(root / "home"), LOGNAME="synthetic")
    with api.services():
        expected = {method: run_study(method, root / method) for method in NAMES}
    api.prune(days=0)
    shutil.copytree(root / "home", root / "trial")
    with api.services(root / "trial"):
        for method in NAMES:
            expected[method]["retraining"] = retrained_counts(root, method)
    for folder in ("trial", "home/logs", "home/dask"):
        shutil.rmtree(root / folder)
    for file in ("home/password", "home/lock"):
        (root / file).unlink()
    (root / "expected.json").write_text(json.dumps({"root": str(root), "studies": expected}))
    with tarfile.open(archive, "w:xz", preset=9) as packed:
        for path in sorted(root.iterdir()):
            packed.add(path, path.name)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
