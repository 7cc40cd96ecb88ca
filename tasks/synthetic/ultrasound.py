"""Synthetic B-mode scans: a nodule in a gland under a strap muscle, with speckle."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.special import ndtr

from thyroflow.tasks.core.dataset import Bools, Floats
from thyroflow.tasks.synthetic import Demo
from thyroflow.tasks.ultrasound.extractor import BOX

HEIGHT_MM, WIDTH_MM = 30.0, 32.0
MUSCLE_MM = (2.0, 5.0)
CAPSULE_MM = (6.0, 24.0)
"""The depths between which each lies."""
_BORDER_MM = 2.0
_SPECKLE_MM = 0.1
_GLAND, _MUSCLE, _FAT = 130.0, 55.0, 100.0
_SITES = ("upper", "middle", "lower", "isthmus")


@dataclass(frozen=True)
class Phantom:
    """Lengths are in mm, and brightness in grey levels relative to the gland."""

    width: float = 10.0
    height: float = 8.0
    depth: float = 14.0
    """Of the centre."""
    aside: float = 0.0
    """Of the centre, to the right of the picture's middle."""
    lobes: int = 5
    lobulation: float = 0.0
    """A lobe's height, as a share of the radius."""
    blur: float = 0.1
    echo: float = -45.0
    posterior: float = 0.0
    foci: tuple[tuple[float, float, float], ...] = ()
    """Calcifications as (down, right, diameter), from the centre."""
    gain: float = 0.0
    seed: int = 0


@dataclass(frozen=True)
class SyntheticScan:
    grey: NDArray[np.uint8]
    nodule: Bools
    gland: Bools
    muscle: Bools


def render(phantom: Phantom, pixel_mm: float = 0.1) -> SyntheticScan:
    """The same phantom, speckle included, at any pixel size."""
    y = (np.arange(round(HEIGHT_MM / pixel_mm))[:, None] + 0.5) * pixel_mm
    x = (np.arange(round(WIDTH_MM / pixel_mm))[None, :] + 0.5) * pixel_mm
    down, right = y - phantom.depth, x - WIDTH_MM / 2 - phantom.aside
    v, u = down / (phantom.height / 2), right / (phantom.width / 2)
    edge = 1 + phantom.lobulation * np.cos(phantom.lobes * np.arctan2(v, u) + phantom.seed)
    outside_mm = (np.hypot(v, u) - edge) * np.sqrt(phantom.width * phantom.height) / 2
    field = (x > _BORDER_MM) & (x < WIDTH_MM - _BORDER_MM)
    gland = (y > CAPSULE_MM[0]) & (y < CAPSULE_MM[1]) & (np.abs(x - WIDTH_MM / 2) < 13)
    muscle = (y > MUSCLE_MM[0]) & (y < MUSCLE_MM[1]) & field

    grey = np.where(gland, _GLAND, np.where(muscle, _MUSCLE, _FAT))
    grey += phantom.posterior * ((np.abs(u) < 0.85) & (down > 0))
    grey += (_GLAND + phantom.echo - grey) * ndtr(-outside_mm / phantom.blur)
    for focus_down, focus_right, diameter in phantom.foci:
        away = np.hypot(down - focus_down, right - focus_right) - diameter / 2
        grey += (225 - grey) * ndtr(-away / 0.05)
    grey += phantom.gain + 10 * _speckle(y, x, phantom.seed)
    pixels = np.rint(grey.clip(0, 255) * field).astype(np.uint8)
    return SyntheticScan(pixels, outside_mm < 0, gland, muscle)


def with_callipers(scan: SyntheticScan) -> NDArray[np.uint8]:
    """A cross at each end of the nodule's width and height, joined by dotted lines."""
    grey = scan.grey.copy()
    rows, columns = (np.flatnonzero(scan.nodule.any(axis=axis)) for axis in (1, 0))
    y, x = int(rows.mean()), int(columns.mean())
    grey[y, columns[0] : columns[-1] : 6] = grey[rows[0] : rows[-1] : 6, x] = 255
    for row, column in ((y, columns[0]), (y, columns[-1]), (rows[0], x), (rows[-1], x)):
        grey[row, column - 5 : column + 6] = grey[row - 5 : row + 6, column] = 255
    return grey


def _speckle(y: Floats, x: Floats, seed: int) -> Floats:
    """Of deviation 1, and wider than tall, as a beam makes it."""
    shape = round(HEIGHT_MM / _SPECKLE_MM), round(WIDTH_MM / _SPECKLE_MM)
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), (0.8, 1.6))
    places = np.broadcast_arrays(y / _SPECKLE_MM - 0.5, x / _SPECKLE_MM - 0.5)
    speckle: Floats = ndimage.map_coordinates(grain / grain.std(), places, order=1, mode="nearest")
    return speckle


def random_phantom(rng: np.random.Generator, malignant: bool) -> Phantom:
    """Cancers tend to be taller, darker, lobulated, blurred, shadowed and calcified."""
    tall, dark, lobed, blurred, shadowed, calcified = rng.normal(0.9 * malignant, 1, 6)
    width = rng.uniform(6, 11)
    height = width * float(np.clip(0.8 + 0.12 * tall, 0.5, 1.25))
    spots = rng.uniform(-0.25, 0.25, (max(0, round(1.5 * calcified)), 2)) * (height, width)
    return Phantom(
        width=width,
        height=height,
        depth=rng.uniform(12, 15),
        lobes=int(rng.integers(4, 8)),
        lobulation=float(np.clip(0.05 + 0.025 * lobed, 0, 0.2)),
        blur=float(0.2 * np.exp(0.4 * blurred)),
        echo=-35 - 12 * dark,
        posterior=5 - 12 * shadowed,
        foci=tuple((down, right, rng.uniform(0.5, 0.9)) for down, right in spots),
        gain=rng.uniform(-15, 15),
        seed=int(rng.integers(2**31)),
    )


def generate(folder: Path, patients: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    rows = []
    for number, malignant in enumerate(rng.permutation(np.arange(patients) % 5 < 2).tolist()):
        name, pixel_mm = f"synthetic-{seed}-{number:04}", round(rng.uniform(0.14, 0.18), 3)
        phantom = random_phantom(rng, malignant)
        # Or an outliner would need only to learn the middle of the picture.
        own = np.random.default_rng([phantom.seed, 1])
        scan = render(replace(phantom, aside=own.uniform(-5, 5)), pixel_mm)
        # Nobody draws a box to the pixel, and a model of perfect ones would forgive no other.
        box = np.array(Image.fromarray(scan.nodule).getbbox()) + own.normal(0, 0.3 / pixel_mm, 4)
        pictures = {
            "image": with_callipers(scan) if rng.random() < 0.3 else scan.grey,
            "thyroid_mask": scan.gland,
            "muscle_mask": scan.muscle,
        }
        paths = {column: f"scans/{name}-{column}.png" for column in pictures}
        for column, picture in pictures.items():
            Image.fromarray(picture).save(folder / paths[column], compress_level=1)
        rows.append(
            {
                "case_id": name,
                "patient_id": f"patient-{name}",
                **paths,
                **dict(zip(BOX, box.round().astype(int).tolist(), strict=True)),
                "pixel_mm": pixel_mm,
                "age": int(np.clip(rng.normal(52 - 5 * malignant, 12), 18, 90)),
                "sex": "F" if rng.random() < 0.75 else "M",
                "site": _SITES[rng.integers(len(_SITES))],
                "malignant": int(malignant),
            }
        )
    return pd.DataFrame(rows)


DEMO = Demo(
    generate,
    patients=320,
    covariates=("age", "sex", "site"),
    settings='\n[outline]\nlearn = true\nbackbone = "small"\nepochs = 4',
    outline_columns=BOX,
)
