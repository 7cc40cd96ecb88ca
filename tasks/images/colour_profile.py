"""ICC profiles, by which a scanner's or a camera's colours become sRGB."""

import io
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

_PROBE = np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)


def to_srgb(pixels: NDArray[np.uint8], profile: Any) -> NDArray[np.uint8]:
    """(y, x, RGB or RGBA) under `profile`, which is whatever the file holds in its place."""
    transform = _transform(profile) if isinstance(profile, bytes) else None
    if transform is None:
        return pixels
    colour = np.asarray(transform.apply(Image.fromarray(pixels[..., :3])))
    return np.dstack([colour, pixels[..., 3:]])


@lru_cache(maxsize=4)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB itself, and for a profile that is broken or not of RGB, as in a viewer."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            "RGB",
            "RGB",
        )
    except (ImageCms.PyCMSError, OSError):
        return None
    moved = np.abs(np.asarray(transform.apply(Image.fromarray(_PROBE)), int) - _PROBE).max()
    return transform if moved > 2 else None
