"""A synthetic cohort of nodules with what a clinic knows before surgery."""

from pathlib import Path

import numpy as np
import pandas as pd

from thyroflow.tasks.synthetic import Demo


def generate(folder: Path, patients: int, seed: int) -> pd.DataFrame:
    """Outcomes are drawn from a logistic model, so a fitted one can be well calibrated."""
    rng = np.random.default_rng(seed)
    nodules = rng.choice([1, 2, 3], patients, p=[0.82, 0.14, 0.04])
    patient = np.repeat(np.arange(patients), nodules)
    nodule = np.concatenate([np.arange(1, count + 1) for count in nodules])

    age = rng.normal(51, 13, patients).clip(18, 88).round()[patient]
    male = (rng.random(patients) < 0.23)[patient]
    # Counts are in 10⁹ per litre.
    neutrophils = rng.lognormal(np.log(3.5), 0.28, patients).round(2)[patient]
    lymphocytes = rng.lognormal(np.log(2.0), 0.24, patients).round(2)[patient]
    platelets = rng.normal(255, 52, patients).clip(110, 450).round()[patient]
    size_mm = rng.lognormal(np.log(14), 0.45, len(patient)).clip(4, 55).round(1)
    tirads = rng.choice([2, 3, 4, 5], len(patient), p=[0.12, 0.33, 0.30, 0.25])

    logit = (
        np.array([-3.2, -1.9, -0.2, 1.7])[tirads - 2]
        - 0.035 * (age - 51)
        + 0.5 * male
        - 0.03 * (size_mm - 15)
        + 0.55 * (neutrophils / lymphocytes - 1.85)
    )
    patient_ids = [f"synthetic-{seed}-{number + 1:04}" for number in patient]
    return pd.DataFrame(
        {
            "case_id": [f"{name}-{n}" for name, n in zip(patient_ids, nodule, strict=True)],
            "patient_id": patient_ids,
            "age": age.astype(int),
            "sex": np.where(male, "M", "F"),
            "size_mm": size_mm,
            "tirads": tirads,
            "neutrophils": neutrophils,
            "lymphocytes": lymphocytes,
            "platelets": platelets.astype(int),
            "malignant": (rng.random(len(patient)) < 1 / (1 + np.exp(-logit))).astype(int),
        }
    )


DEMO = Demo(
    generate,
    patients=800,
    covariates=("age", "sex", "size_mm", "tirads"),
    settings="""categorical = ["tirads"]

[cohort.ratios]
nlr = ["neutrophils", "lymphocytes"]
""",
)
