"""The same picture in another encoding or size, told by a sketch of its detail."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SIDE = 32
ALIKE = 0.9
"""The correlation above which two sketches are of one picture."""
_AIR = -1024
_BLOCK = 2048
_LARGEST_LEVEL = 25_000_000


def sketch(pixels: NDArray[Any]) -> bytes:
    """Ledgers keep these, so the recipe cannot change without a migration.

    Scans of one organ share their coarse shape, and a scanner's frame and labels. So only fine
    detail is kept, and it is levelled: a bright label counts for no more than a patch of tissue.
    """
    from PIL import Image
    from scipy.ndimage import gaussian_filter

    grey = (
        Image.fromarray(pixels).convert("F")
        if pixels.ndim == 3
        else Image.fromarray(pixels.astype(np.float32))
    )
    small = np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.LANCZOS, reducing_gap=8))
    detail = small - gaussian_filter(small, 0.7, mode="nearest")
    # The floor keeps the noise of compression in a blank area from being levelled up.
    level = np.sqrt(gaussian_filter(detail**2, 1.0)) + 0.004 * small.std() + 1e-6
    return bytes(np.rint(40 * detail / level).clip(-127, 127).astype(np.int8).tobytes())


def same_pictures(sketches: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Pairs of positions. A blank picture, or an empty sketch, is like no other."""
    known = [at for at, each in enumerate(sketches) if each]
    stacked = np.frombuffer(b"".join(sketches[at] for at in known), np.int8).reshape(-1, SIDE**2)
    unit = stacked.astype(np.float32)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1)
    for start in range(0, len(unit), _BLOCK):
        for other in range(start, len(unit), _BLOCK):
            alike = unit[start : start + _BLOCK] @ unit[other : other + _BLOCK].T > ALIKE
            for row, column in zip(*alike.nonzero(), strict=True):
                if start + row < other + column:
                    yield known[start + row], known[other + column]


def read_pixels(path: Path, method: str, frame: float | None, series: str | None) -> NDArray[Any]:
    """What stands for a case's image: a volume's middle slice, or a folder's first picture."""
    if method == "ct-nomogram":
        from thyroflow.tasks.images.scans import read_scan as read_volume

        volume = read_volume(path, series)
        middle = volume.shape[0] // 2
        voxels = volume.voxels((slice(middle, middle + 1), slice(None), slice(None)))[0]
        return np.where(np.isnan(voxels), _AIR, voxels)
    if method == "ultrasound-radiomics":
        from thyroflow.tasks.images.ultrasound_files import read_scan

        return read_scan(path, frame).pixels
    from thyroflow.tasks.slides.formats import open_pyramid, pictures_in

    with closing(open_pyramid(pictures_in(path)[0])) as pyramid:
        bounds = pyramid.levels[-1].bounds
        if bounds.width * bounds.height > _LARGEST_LEVEL:
            return np.zeros((1, 1))
        return pyramid.read(len(pyramid.levels) - 1, bounds, (255, 255, 255))
