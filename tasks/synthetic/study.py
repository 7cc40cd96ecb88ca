"""A synthetic study on disk: its file, its cohort, and an inbox with new cases."""

import json
from pathlib import Path

from thyroflow.tasks.synthetic import demo_of

HEADING = "# Synthetic data: every case is generated, and none comes from a patient.\n"
_NEW_PATIENTS = 12


def write_study(folder: Path, method: str) -> Path:
    """Returns the study file."""
    demo, inbox, study = demo_of(method), folder / "inbox", folder / "study.toml"
    inbox.mkdir(parents=True, exist_ok=True)
    study.write_text(
        f"""{HEADING}name = "synthetic-{method}"
method = "{method}"

[schedule]
settle_seconds = 0

[cohort]
table = "cohort.csv"
outcome = "malignant"
covariates = {json.dumps(demo.covariates)}
{demo.settings}
""",
        encoding="utf-8",
    )
    demo.generate(folder, demo.patients, 0).to_csv(folder / "cohort.csv", index=False)
    new = demo.generate(inbox, _NEW_PATIENTS, 1)
    for name in demo.outline_columns:
        new[name] = new[name].astype("Int64").mask(new.index % 2 == 1)
    new.drop(columns="malignant").to_csv(inbox / "new-cases.csv", index=False)
    new[["case_id", "malignant"]].to_csv(folder / "diagnoses.csv", index=False)
    return study
