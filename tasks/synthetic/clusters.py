"""Synthetic cell clusters in colour and refractive index.

Half of the cancers have pink inclusions in their nuclei, which only the stain shows. The other
half have dense granules, which only the refractive index shows. A few cases of each outcome look
like the other, so that no model is perfect.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.patches.dataset import MODALITIES, Modality
from thyroflow.tasks.synthetic import Demo

UM_PER_PX = 0.5
SIDE_PX = 96
_MISLEADING = 0.05
_CYTOPLASM, _NUCLEUS = np.array([0.22, 0.12, 0.09]), np.array([0.3, 0.42, 0.2])
_INCLUSION = np.array([0.03, 0.3, 0.25])
"""Optical densities in red, green and blue."""


@dataclass(frozen=True)
class SyntheticCluster:
    colour: Pixels
    tomogram: NDArray[np.uint16]
    """(z, y, x), as refractive index times 10,000."""
    planted: Bools
    """(y, x): the inclusions or granules."""


def cluster(rng: np.random.Generator, shows_in: Modality | None) -> SyntheticCluster:
    y, x = np.mgrid[:SIDE_PX, :SIDE_PX] * UM_PER_PX

    def disc(centre: Floats, radius_um: float) -> Floats:
        distance = np.hypot(y - centre[0], x - centre[1])
        inside: Floats = np.clip((radius_um - distance) / UM_PER_PX + 0.5, 0, 1)
        return inside

    lattice = np.mgrid[10:39:14, 10:39:14].reshape(2, -1).T
    centres = rng.permutation(lattice)[: rng.integers(7, 10)] + rng.uniform(-2, 2, (1, 2))
    centres += rng.uniform(-1.5, 1.5, centres.shape)
    cytoplasm = np.max([disc(centre, rng.uniform(7, 9)) for centre in centres], axis=0)
    nuclei = np.max([disc(centre, rng.uniform(3.4, 4.4)) for centre in centres], axis=0)
    planted = np.zeros_like(nuclei)
    if shows_in:
        planted = np.max([disc(centre, 2.2) for centre in centres[: rng.integers(4, 8)]], axis=0)

    density = cytoplasm[..., None] * _CYTOPLASM + nuclei[..., None] * _NUCLEUS
    density += planted[..., None] * (_INCLUSION - density) * (shows_in == "colour")
    light = 242 * 10 ** -(density * rng.uniform(0.85, 1.15)) + rng.normal(0, 3, density.shape)
    excess = (0.015 * cytoplasm + 0.01 * nuclei) * rng.uniform(0.85, 1.15)
    excess += 0.025 * planted * (shows_in == "ri")
    index = 1.337 + np.multiply.outer([0.5, 1, 0.5], excess) + rng.normal(0, 5e-4, (3, *x.shape))
    return SyntheticCluster(
        np.rint(light.clip(0, 255)).astype(np.uint8),
        np.rint(index * 10_000).astype(np.uint16),
        planted > 0.5,
    )


def generate(folder: Path, patients: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    scale = {"axes": "ZYX", "PhysicalSizeX": UM_PER_PX, "PhysicalSizeY": UM_PER_PX}
    rows = []
    for number in range(patients):
        name, malignant = f"synthetic-{seed}-{number:04}", number % 2
        shows = bool(malignant) != (rng.random() < _MISLEADING)
        drawn = cluster(rng, MODALITIES[number // 2 % 2] if shows else None)
        image, ri = f"images/{name}.png", f"images/{name}.ome.tif"
        Image.fromarray(drawn.colour).save(folder / image)
        tifffile.imwrite(
            folder / ri,
            drawn.tomogram,
            photometric="minisblack",
            metadata=scale | {"UUID": f"urn:uuid:{seed:08x}-0000-4000-8000-{number:012x}"},
        )
        rows.append((name, f"patient-{seed}-{number:04}", image, ri, malignant))
    return pd.DataFrame(rows, columns=["case_id", "patient_id", "image", "ri", "malignant"])


DEMO = Demo(
    generate,
    patients=200,
    covariates=(),
    settings="""
[features]
modalities = ["colour", "ri"]
working_um_per_px = 0.75
patch_px = 32

[model]
backbone = "small"
epochs = 6
learning_rate = 0.005
""",
)
