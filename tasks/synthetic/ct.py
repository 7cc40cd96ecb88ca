"""A synthetic cohort of small nodules in two CT phases, some of them outlined three times."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.synthetic import Demo

_SHAPE = (14, 36, 36)
_SPACING_MM = np.array([1.25, 0.6, 0.6])
_POINTS_MM = (np.moveaxis(np.indices(_SHAPE), 0, -1) - np.subtract(_SHAPE, 1) / 2) * _SPACING_MM
_REREAD_EVERY = 6


@dataclass(frozen=True)
class _Phase:
    """Hounsfield units of the gland and of a typical nodule, and what suspicion does to those."""

    name: str
    gland: float
    nodule: float
    darkening: float
    mottle: float


_PHASES = (_Phase("unenhanced", 105, 62, 6, 9), _Phase("arterial", 190, 135, 20, 18))


def generate(folder: Path, patients: int, seed: int) -> pd.DataFrame:
    """A hidden suspicion sets a nodule's looks and, with age and TI-RADS, its odds of cancer."""
    rng = np.random.default_rng(seed)
    age = rng.normal(48, 12, patients).clip(18, 85).round().astype(int)
    tirads = rng.choice([3, 4, 5], patients, p=[0.3, 0.4, 0.3])
    suspicion = rng.normal(0, 1, patients).clip(-2.5, 2.5)
    logit = 3.6 * suspicion + 1.5 * (tirads - 4) - 0.06 * (age - 48)
    malignant = rng.random(patients) < 1 / (1 + np.exp(-logit))
    ids = [f"synthetic-{seed}-{number + 1:04}" for number in range(patients)]
    (folder / "ct").mkdir(parents=True, exist_ok=True)
    files = [
        _write_case(folder, name, suspicion[number], number % _REREAD_EVERY == 0, rng)
        for number, name in enumerate(ids)
    ]
    clinical = {"case_id": ids, "patient_id": ids, "age": age, "tirads": tirads}
    return pd.DataFrame(clinical).join(pd.DataFrame(files)).assign(malignant=malignant.astype(int))


def _write_case(
    folder: Path, name: str, suspicion: float, reread: bool, rng: np.random.Generator
) -> dict[str, str]:
    """Suspicious nodules are darker, more mottled, more lobulated and taller than wide."""
    radii_mm = rng.uniform(3.2, 4.8) * np.exp(np.array([0, 0.07, -0.07]) * suspicion)
    # 1 on the nodule's edge.
    depth = np.linalg.norm((_POINTS_MM - rng.uniform(-1, 1, 3)) / radii_mm, axis=-1)
    depth += (0.07 + 0.02 * suspicion) * _blotches(rng, 2.0)
    share = 1 / (1 + np.exp(12 * (depth - 1)))
    files = {}

    def write(column: str, voxels: NDArray[Any]) -> None:
        files[column] = f"ct/{name}-{column}.nii.gz"
        _write_volume(folder / files[column], voxels)

    for phase in _PHASES:
        nodule = phase.nodule - phase.darkening * (suspicion + rng.normal(0, 0.4))
        mottle = phase.mottle * np.exp(0.3 * suspicion) * _blotches(rng, 1.0)
        gland = phase.gland + rng.normal(0, 6) + 10 * _blotches(rng, 0.4)
        scan = gland + share * (nodule + mottle - phase.gland)
        write(f"{phase.name}_image", scan.round().astype(np.int16))
        write(f"{phase.name}_mask", (depth < 1).astype(np.uint8))
        for reader, slip in (("repeat", 0.025), ("second", 0.045)):
            if reread:
                outline = depth + slip * _blotches(rng, 2.0) < 1
                write(f"{phase.name}_{reader}_mask", outline.astype(np.uint8))
            else:
                files[f"{phase.name}_{reader}_mask"] = ""
    return files


def _blotches(rng: np.random.Generator, size_mm: float) -> Floats:
    """Smooth noise with an SD of 1."""
    from scipy.ndimage import gaussian_filter

    noise: Floats = gaussian_filter(rng.normal(size=_SHAPE), size_mm / _SPACING_MM, mode="wrap")
    return noise / float(noise.std())


def _write_volume(path: Path, voxels: NDArray[Any]) -> None:
    import SimpleITK

    image = SimpleITK.GetImageFromArray(voxels)
    image.SetSpacing(_SPACING_MM[::-1].tolist())
    SimpleITK.WriteImage(image, path, imageIO="NiftiImageIO")


DEMO = Demo(
    generate,
    patients=240,
    covariates=("age", "tirads"),
    settings="""categorical = ["tirads"]

[features]
phases = ["unenhanced", "arterial"]
""",
)
