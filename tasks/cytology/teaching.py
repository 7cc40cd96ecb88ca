"""Fitting the nucleus network further, on a laboratory's corrected outlines."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.draw import polygon2mask
from skimage.measure import block_reduce

from thyroflow.tasks.core.extractor import Arrays
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.cytology.corrections import Corrections
from thyroflow.tasks.cytology.fitting import WEIGHTS, Example, example, fit, synthetic_examples
from thyroflow.tasks.cytology.network import NucleusNetwork, densities
from thyroflow.tasks.cytology.outlines import Outlines, xy
from thyroflow.tasks.cytology.smear_image import Plane, SmearImage
from thyroflow.tasks.cytology.working_scale import NETWORK_STEP_PX
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.regions import plan_regions
from thyroflow.tasks.slides.slide import Slide

TILE_PX = 192
_BORDER_PX = 16
"""At the edge of a picture or of a corrected region, a nucleus may show without an outline."""
_MAX_CASES = 60
"""Whose tiles are held at once: up to 600 MB."""
_CROPS = 6
"""Of each batch from the laboratory, and as many synthetic, so that the rest is not forgotten."""


def tiles_of(slide: Slide, corrections: Corrections, most: int) -> list[Example]:
    """Squares of what was corrected: with nuclei and, for up to half of `most`, without."""
    boxes = (box for region in plan_regions(slide) for box in region.boxes)
    squares = sorted({square for box in boxes for square in box.cells(TILE_PX, TILE_PX)})
    corners = np.array([complex(square.left, square.top) for square in squares])
    probes = (np.arange(4) + 0.5 + 1j * (np.arange(4)[:, None] + 0.5)).ravel() * TILE_PX / 4
    held = corrections.hold_at(corners.reshape(-1, 1) + probes).any(axis=1)
    drawn = np.isin(corners, xy(corrections.nuclei.centroids) // TILE_PX * TILE_PX @ [1, 1j])
    rng = np.random.default_rng(0)
    empty = rng.permutation(np.flatnonzero(held & ~drawn))[: max(1, most // 2)]
    chosen = [*rng.permutation(np.flatnonzero(drawn))[: max(1, most - len(empty))], *empty]
    return [_tile(slide, corrections, squares[index]) for index in chosen]


def teach(examples: Sequence[Arrays], steps: int) -> tuple[StoredNetwork, dict[int, float]]:
    """With the loss by step."""
    rng, losses = np.random.default_rng(0), dict[int, float]()
    some = rng.permutation(len(examples))[:_MAX_CASES].tolist()
    tiles = [tile for case in some for tile in np.array(examples[case]["tiles"])]
    # Its normalisation stays as it was fitted, since a few pictures say little of the next.
    network = NucleusNetwork.of()
    fit(
        network,
        [(tiles, _CROPS), (synthetic_examples(steps, rng), _CROPS)],
        steps=steps,
        learning_rate=1.5e-3,
        rng=rng,
        report=losses.__setitem__,
    )
    return StoredNetwork.of(network.weights()), losses


def _tile(slide: Slide, corrections: Corrections, square: Box) -> Example:
    smear = SmearImage(slide.read(square), slide.glass)
    layers, depth = (
        block_reduce(plane, NETWORK_STEP_PX, np.mean)
        for plane in _targets(corrections.near(square))
    )
    around, border = square.grown(_BORDER_PX), _BORDER_PX // NETWORK_STEP_PX
    held, unresolved = corrections.masks(around)
    shown = np.zeros((around.height, around.width), bool)
    shown[around.clipped(slide.bounds).inside(around)] = True
    held &= shown[::NETWORK_STEP_PX, ::NETWORK_STEP_PX]
    inner = np.s_[border:-border, border:-border]
    known = ndimage.minimum_filter(held, 2 * border + 1)[inner] | (layers > 0)
    tile = example(densities(smear.coarse, smear.glass), layers, depth, unresolved[inner])
    tile[..., WEIGHTS:] *= known[..., None]
    return tile


def _targets(nuclei: Outlines) -> tuple[Plane, Plane]:
    """The layers and the depth, as `training_fields.Field` has them, in working pixels."""
    layers, first, second = np.zeros((3, TILE_PX, TILE_PX), np.float32)
    tile = Box(0, 0, TILE_PX, TILE_PX)
    for points in xy(nuclei.points):
        box = Box(*np.floor([points.min(axis=0) - 1, points.max(axis=0) + 3]).astype(int).ravel())
        if (shown := box.clipped(tile)).is_empty:
            continue
        inside = polygon2mask((box.height, box.width), (points - box[:2])[:, ::-1])
        distance = ndimage.distance_transform_edt(inside)
        own, place = (distance / max(distance.max(), 1))[shown.inside(box)], shown.inside(tile)
        layers[place] += own > 0
        second[place] = np.maximum(second[place], np.minimum(first[place], own))
        first[place] = np.maximum(first[place], own)
    return layers, first - second
