"""Synthetic SVS slides of any size, written quickly by repeating one field of cells."""

from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.synthetic.cells import GLASS, Ellipse, Smear, sheet

UM_PER_PX = 0.25
FIELD_PX = 1024
NUCLEI_PER_FIELD = 4 * 30
_TILE_PX = 256


def smear_layout(side_px: int) -> NDArray[np.bool_]:
    """Which fields hold cells: a solid square an eighth as wide as the slide, and stray ones."""
    fields = side_px // FIELD_PX
    layout = np.zeros((fields, fields), bool)
    layout[5::11, 5::11] = True
    layout[1 : 1 + max(5, fields // 8), 1 : 1 + max(5, fields // 8)] = True
    return layout


def write_slide(path: Path, side_px: int, layout: NDArray[np.bool_], sparse: bool = False) -> None:
    """A `sparse` field has one group of cells, with the blood around it, and else only glass."""
    rng = np.random.default_rng(0)
    nuclei = [one for x in (64, 192) for y in (64, 192) for one in sheet(rng, (x, y), 30)]
    blood = [Ellipse(x, y, 42) for x, y in rng.uniform(5, 251, (150, 2))]
    if sparse:
        nuclei, blood = nuclei[:30], [one for one in blood if max(one.x_um, one.y_um) < 128]
    field = Image.fromarray(Smear(256, 256, nuclei, red_cells=blood).draw(UM_PER_PX))
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for downsample in (1, 4, 16, 64):
            side = side_px // downsample
            tiff.write(
                _tiles(np.asarray(field.reduce(downsample)), layout, side),
                shape=(side, side, 3),
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description=f"Aperio synthetic\n{side}x{side}|MPP = {UM_PER_PX}",
                metadata=None,
            )
            if downsample == 1:
                # The second page of an SVS is its thumbnail.
                tiff.write(np.full((64, 64, 3), GLASS, np.uint8), metadata=None)


def _tiles(field: NDArray[np.uint8], layout: NDArray[np.bool_], side: int) -> Iterator[bytes]:
    size, padded = len(field), np.pad(layout, (0, 32))
    across = max(1, _TILE_PX // size)
    encoded: dict[tuple[int, int, bytes], bytes] = {}
    for top in range(0, side, _TILE_PX):
        for left in range(0, side, _TILE_PX):
            filled = padded[top // size :, left // size :][:across, :across]
            key = y, x, _ = top % size, left % size, filled.tobytes()
            if key not in encoded:
                mask = filled.repeat(size, 0).repeat(size, 1)[..., None]
                fields = np.where(mask, np.tile(field, (across, across, 1)), np.uint8(GLASS))
                tile = np.ascontiguousarray(fields[y : y + _TILE_PX, x : x + _TILE_PX])
                encoded[key] = bytes(imagecodecs.jpeg8_encode(tile, 80, subsampling=(2, 2)))
            yield encoded[key]
