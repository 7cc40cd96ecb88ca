"""Fit the nucleus network that ships, on synthetic fields and half of each public set.

    python -m benchmarks.fit_nuclei tasks/cytology/nuclei.safetensors
    python -m benchmarks.fit_nuclei other.safetensors --without monuseg

`benchmarks/nuclei_data.py` names and credits the sets. New weights change every feature, so raise
the revisions of `Cytomorphometry` and `CellPatches` with them.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import save_file
from scipy import ndimage
from skimage.measure import regionprops

from benchmarks.measure import DATA
from benchmarks.nuclei_data import SETS, Picture, pictures
from thyroflow.tasks.cytology.fitting import (
    TARGETS,
    WEIGHTS,
    Example,
    example,
    fit,
    synthetic_examples,
)
from thyroflow.tasks.cytology.network import DEPTH, NUCLEUS, OVERLAP, NucleusNetwork, densities
from thyroflow.tasks.cytology.working_scale import NETWORK_UM_PER_PX
from thyroflow.tasks.slides.scale import Scale
from thyroflow.tasks.slides.slide import open_slide

CROPS = {"synthetic": 8, "herlev": 3, "romanowsky": 1, "rapid-stain": 1, "monuseg": 3}
"""Of each batch."""
STEPS = 4000
_SYNTHETIC_FIELDS = 2000
_SHEET_PX, _GAP_PX = 128, 6
_ZOOMS = (0.75, 0.87, 1, 1, 1.15)


def examples_of(name: str, picture: Picture) -> list[Example]:
    """The picture at several sizes."""
    with open_slide(picture.path, Scale(picture.um_per_px)) as slide:
        image, glass = Image.fromarray(slide.read(slide.bounds)), slide.glass
    mask = picture.mask()
    nuclei = ndimage.binary_fill_holes(mask == 2)
    labels, _ = ndimage.label(nuclei)
    known, single = np.ones(mask.shape, bool), np.ones(mask.shape, bool)
    if name == "monuseg":
        # Its masks join nuclei that touch.
        joined = [region.label for region in regionprops(labels) if region.solidity < 0.92]
        single = ~np.isin(labels, joined)
    else:
        # Only one cell is labelled, so what is as dark as a nucleus beside it may be one.
        grey = ndimage.uniform_filter(np.asarray(image)[..., :2].mean(axis=2), 5)
        rest = grey[mask == 1] if (mask == 1).any() else grey
        limit = (np.median(grey[nuclei]) + np.median(rest)) / 2
        dark = ndimage.maximum_filter((grey < limit) & (mask == 0), 7)
        known = (mask > 0) | ~dark | (name != "herlev")
    planes = [
        Image.fromarray(plane.astype(np.float32))
        for plane in (nuclei, depth_in(labels), known, single)
    ]
    found = []
    for zoom in _ZOOMS:
        size = [round(side * zoom * picture.um_per_px / NETWORK_UM_PER_PX) for side in image.size]
        pixels = np.asarray(image.resize(size, Image.Resampling.BOX))
        cover, depth, sure, alone = (
            np.asarray(plane.resize(size, Image.Resampling.BOX)) for plane in planes
        )
        one = example(densities(pixels, glass), cover, depth, np.zeros_like(cover))
        one[..., WEIGHTS:] *= sure[..., None]
        one[..., [WEIGHTS + DEPTH, WEIGHTS + OVERLAP]] *= alone[..., None]
        found.append(one)
    return found


def depth_in(labels: NDArray[np.int32]) -> NDArray[np.float32]:
    """Each pixel's distance from its nucleus's edge, as a share of the greatest."""
    depth = np.zeros(labels.shape, np.float32)
    for label, place in enumerate(ndimage.find_objects(labels), 1):
        inside = ndimage.distance_transform_edt(np.pad(labels[place] == label, 1))[1:-1, 1:-1]
        depth[place] += inside / inside.max()
    return depth


def sheets(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Small pictures side by side, with glass between, so that little of a crop is padding."""
    found = []
    for _ in range(len(examples) // 2):
        sheet, top = np.zeros((2 * _SHEET_PX, 2 * _SHEET_PX, 11), np.float16), 0
        while top < _SHEET_PX:
            left, heights = 0, []
            while left < _SHEET_PX:
                piece = _around_nucleus(examples[rng.integers(len(examples))], rng)
                sheet[top:, left:] = 0
                sheet[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
                left += piece.shape[1] + _GAP_PX
                heights.append(piece.shape[0])
            top += int(np.median(heights)) + _GAP_PX
        found.append(sheet[:_SHEET_PX, :_SHEET_PX].copy())
    return found


def _around_nucleus(whole: Example, rng: np.random.Generator) -> Example:
    """A wide squamous cell would otherwise fill a sheet with cytoplasm."""
    centre = np.argwhere(whole[..., TARGETS + NUCLEUS] > 0).mean(axis=0) + rng.uniform(-15, 15, 2)
    top, left = (centre - 36).clip(0, np.subtract(whole.shape[:2], 72).clip(0)).astype(int)
    return np.rot90(whole[top : top + 72, left : left + 72], rng.integers(4))


def source(name: str) -> list[Example]:
    rng = np.random.default_rng(list(CROPS).index(name))
    if name == "synthetic":
        return synthetic_examples(_SYNTHETIC_FIELDS, rng)
    found = [e for p in pictures(DATA, name, held_out=False) for e in examples_of(name, p)]
    return found if name == "monuseg" else sheets(found, rng)


def fit_on(
    network: NucleusNetwork, sources: dict[str, list[Example]], steps: int, rate: float
) -> None:
    fit(
        network.train(),
        [(examples, CROPS[name]) for name, examples in sources.items()],
        steps=steps,
        learning_rate=rate,
        rng=np.random.default_rng(0),
        report=lambda step, loss: print(f"{step}: {loss:.4f}, {time.process_time():.0f} CPU-s"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit the nucleus network.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--without", nargs="*", choices=SETS, default=())
    parser.add_argument("--steps", type=int, default=STEPS)
    given = parser.parse_args()
    sources = {name: source(name) for name in CROPS if name not in given.without}
    torch.manual_seed(0)
    network = NucleusNetwork()
    # The set with the narrowest licence comes last, so that the first stage is free of it.
    fit_on(network, {n: s for n, s in sources.items() if n != "monuseg"}, given.steps, 8e-3)
    if "monuseg" in sources:
        network = NucleusNetwork.of(network.weights())
        fit_on(network, sources, given.steps // 5, 3e-3)
    save_file(network.weights(), given.out)


if __name__ == "__main__":
    main()
