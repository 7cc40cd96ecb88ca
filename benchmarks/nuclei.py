"""Nuclear Dice on the public pictures that nothing was fitted on, and the speed of measuring.

    python -m benchmarks.nuclei dice [WEIGHTS]
    python -m benchmarks.nuclei speed

`speed` needs only the extractor's public methods, so it also runs against an earlier release.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from skimage.draw import polygon

from benchmarks.large_slide import FIELD_PX, write_slide
from benchmarks.measure import DATA, cpu_seconds
from benchmarks.nuclei_data import SETS, Picture, pictures
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Features, Inputs
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.cytology.geojson import geojson
from thyroflow.tasks.cytology.nucleus_table import NucleusTable
from thyroflow.tasks.slides.regions import Region
from thyroflow.tasks.slides.scale import Scale
from thyroflow.tasks.slides.slide import open_slide


def found_in(picture: Picture) -> tuple[Features, NDArray[np.int32]]:
    """The features, and labels from 1 of the GeoJSON's nuclei. A rejected picture has neither."""
    labels = np.zeros(picture.mask().shape, np.int32)
    extractor = Cytomorphometry(um_per_px=picture.um_per_px, min_nuclei=1)
    try:
        features = extractor.extract(Inputs({"image": picture.path}))
    except CaseError:
        return Features(), labels
    shapes = json.loads(geojson(NucleusTable.of(features.arrays, 1), 0, picture.um_per_px))
    for label, shape in enumerate(shapes["features"], 1):
        if shape["properties"]["objectType"] == "detection":
            x, y = np.transpose(shape["geometry"]["coordinates"][0]) - 0.5
            labels[polygon(y, x, labels.shape)] = label
    return features, labels


def dice_of(picture: Picture, labels: NDArray[np.int32]) -> float:
    truth, found = picture.mask() == 2, labels > 0
    return float(2 * (truth & found).sum() / (truth.sum() + found.sum()))


def dice(weights: str | None = None) -> None:
    from thyroflow.tasks.cytology import network

    network.PACKAGED = Path(weights or network.PACKAGED)
    for name in SETS:
        held_out = pictures(DATA, name, held_out=True)
        scores = np.array([dice_of(picture, found_in(picture)[1]) for picture in held_out])
        print(f"{name}: {scores.mean():.3f} on {len(scores)}, of which {(scores == 0).sum()} got 0")


def speed() -> None:
    """Groups have 30 nuclei each, and blood around them."""
    scattered = np.zeros((8, 8), bool)
    scattered[1::2, 1::2] = True
    for name, layout, sparse in (
        ("61 groups per mm²", np.ones((5, 5), bool), False),
        ("4 groups per mm²", scattered, True),
    ):
        with TemporaryDirectory() as folder:
            path = Path(folder, "a.svs")
            write_slide(path, len(layout) * FIELD_PX, layout, sparse)
            ours, floor = _seconds(path)
        megapixels = layout.size * FIELD_PX**2 / 1e6
        print(
            f"{name}: {megapixels / ours:.1f} megapixels a CPU-second; "
            f"reading its tissue alone {megapixels / floor:.1f}"
        )


def _seconds(path: Path) -> tuple[float, float]:
    extractor, inputs = Cytomorphometry(), Inputs({"image": path})

    def read() -> None:
        for region in map(Region.from_part, extractor.plan(inputs)):
            with open_slide(path, Scale(), 0.3, region.glass) as slide:
                for box in region.boxes:
                    slide.read(box)

    return cpu_seconds(lambda: extractor.extract(inputs), 1), cpu_seconds(read, 1)


if __name__ == "__main__":
    dice(*sys.argv[2:]) if sys.argv[1] == "dice" else speed()
