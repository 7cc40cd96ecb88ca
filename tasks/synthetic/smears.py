"""A synthetic cohort of small smears, with a Bethesda category for each."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from thyroflow.tasks.synthetic import Demo
from thyroflow.tasks.synthetic.cells import Ellipse, Smear, sheet

UM_PER_PX = 0.35
_SIDE_UM = 105.0
_CATEGORIES = ("AUS", "follicular neoplasm", "suspicious")
_CATEGORY_SHARES = {False: (0.42, 0.33, 0.25), True: (0.28, 0.30, 0.42)}


def smear_of(rng: np.random.Generator, malignant: bool) -> Smear:
    """A cancer's nuclei tend to be larger, longer and less aligned, and to hold inclusions."""
    nuclei = sheet(
        rng,
        (_SIDE_UM / 2, _SIDE_UM / 2),
        int(rng.integers(24, 30)),
        area_um2=float(np.clip(rng.normal(68 if malignant else 54, 8), 35, 90)),
        elongation=rng.normal(0.60 if malignant else 0.56, 0.04),
        angle_sd_deg=abs(rng.normal(22 if malignant else 16, 6)),
        gap_um=rng.uniform(0.3, 1.5),
    )
    pockets = rng.random(len(nuclei)) < (0.04 if malignant else 0.01)
    return Smear(
        _SIDE_UM,
        _SIDE_UM,
        nuclei,
        inclusions=[
            Ellipse(nucleus.x_um, nucleus.y_um, nucleus.area_um2 / 5)
            for nucleus, pocket in zip(nuclei, pockets, strict=True)
            if pocket
        ],
        red_cells=[Ellipse(x, y, 42) for x, y in rng.uniform(0, _SIDE_UM, (14, 2))],
        cytoplasm_um=rng.uniform(2, 3.5),
        stain=rng.uniform(0.85, 1.2),
        seed=int(rng.integers(2**31)),
    )


def generate(folder: Path, patients: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    (folder / "smears").mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(patients):
        name, malignant = f"synthetic-{seed}-{number:04}", bool(rng.random() < 0.45)
        image = f"smears/{name}.jpg"
        Image.fromarray(smear_of(rng, malignant).draw(UM_PER_PX)).save(folder / image, quality=92)
        rows.append(
            {
                "case_id": f"{name}-smear",
                "patient_id": name,
                "image": image,
                "bethesda": rng.choice(_CATEGORIES, p=_CATEGORY_SHARES[malignant]),
                "malignant": int(malignant),
            }
        )
    return pd.DataFrame(rows)


DEMO = Demo(
    generate,
    patients=200,
    covariates=(),
    settings=f'strata = "bethesda"\n\n[features]\num_per_px = {UM_PER_PX}\n',
)
