"""PNG, JPEG, BMP and plain TIFF files, read into one checked form."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence

from thyroflow.tasks.core.errors import CaseError

Rgb = NDArray[np.uint8]
"""(y, x, RGB)"""

Colour = tuple[int, int, int]

MAX_PIXELS = 100_000_000
FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")

# MAX_PIXELS takes the place of Pillow's own limit, whose message names no file.
Image.MAX_IMAGE_PIXELS = None
# Its warnings name files, whose names often name patients.
logging.getLogger("tifffile").disabled = True


def read_picture(path: Path, *, background: int = 255, frame: int | None = None) -> Rgb:
    """The picture as a viewer shows it: upright, in 8 bits, over a grey level `background`.

    A TIFF with several frames needs `frame`, counted from 0.
    """
    return to_rgb(read_samples(path, frame), background=background)


def read_samples(path: Path, frame: int | None = None) -> NDArray[Any]:
    """Upright grey or colour samples at their stored depth, with alpha last if there is any."""
    with _opened(path, frame) as image:
        if _is_deep(image):
            samples = _deep_samples(path, image)
        else:
            mode = "RGBA" if image.has_transparency_data else "RGB"
            samples = np.asarray(image if image.mode == mode else image.convert(mode))
        return _upright(samples, image)


def read_labels(path: Path) -> NDArray[Any]:
    """A mask's stored values, upright, as (y, x). Transparent pixels are 0.

    A palette gives its indices, and a colour that is not grey gives 0xRRGGBB.
    """
    with _opened(path, None) as image:
        samples = _deep_samples(path, image) if _is_deep(image) else np.asarray(image)
        samples = np.atleast_3d(_upright(samples, image))
    if samples.shape[2] in (2, 4):
        samples = samples[..., :-1] * (samples[..., -1:] > 0)
    if samples.shape[2] == 1 or (samples == samples[..., :1]).all():
        return samples[..., 0].astype(np.uint8) if samples.dtype == bool else samples[..., 0]
    packed: NDArray[Any] = samples.astype(np.int64) @ np.array([1 << 16, 1 << 8, 1])
    return packed


def count_frames(path: Path) -> int:
    with _opened(path, 0) as image:
        return len(_frames(image))


def to_rgb(
    samples: NDArray[Any], *, background: int | Colour = 255, white: int | None = None
) -> Rgb:
    """Grey or colour samples, with or without alpha, in 8 bits. `white` is full brightness."""
    samples = np.atleast_3d(samples)
    has_alpha = samples.shape[2] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    if colour.dtype != np.uint8:
        scale = np.float32(255 / (white or white_level(colour)))
        colour = np.rint(colour * scale).clip(0, 255).astype(np.uint8)
    if has_alpha:
        opacity = samples[..., -1:] / np.float32(np.iinfo(samples.dtype).max)
        colour = np.rint(
            colour * opacity + np.array(background, np.float32) * (1 - opacity)
        ).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(colour, (*colour.shape[:2], 3)))


def white_level(samples: NDArray[Any]) -> int:
    """Cameras put 8, 10, 12 or 14 bits into 16 without saying so; the brightest pixel tells."""
    brightest = int(samples.max())
    return next((2**bits - 1 for bits in (8, 10, 12, 14) if brightest < 2**bits), 2**16 - 1)


def is_machine_fault(error: Exception) -> bool:
    """Decoders raise OSError without a number; one with a number comes from the system."""
    numbered = getattr(error, "errno", None) not in (None, errno.EINVAL)
    return numbered and not isinstance(error, PermissionError | IsADirectoryError)


@contextmanager
def _opened(path: Path, frame: int | None) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise CaseError(
                    f"{path.name} has {image.width * image.height:,} pixels, and the limit for a "
                    f"picture is {MAX_PIXELS:,}. Crop it, or save it as a tiled TIFF."
                )
            frames = _frames(image)
            if frame is None and len(frames) > 1:
                raise CaseError(f"{path.name} has {len(frames)} frames. Save the one to use.")
            if not 0 <= (frame or 0) < len(frames):
                raise CaseError(f"{path.name} has only {len(frames)} frames. Choose one of them.")
            image.seek(frames[frame or 0])
            yield image
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        if is_machine_fault(error):
            raise
        raise CaseError(
            f"{path.name} cannot be read as a PNG, JPEG, BMP or TIFF picture: it is truncated, "
            "damaged, locked or of another kind. Export it again."
        ) from error


def _frames(image: Image.Image) -> list[int]:
    """Thumbnails, and the depth maps that phones add to a JPEG, are not frames."""
    if image.format != "TIFF":
        return [0]
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    return [index for index, size in enumerate(sizes) if size == sizes[0]]


def _is_deep(image: Image.Image) -> bool:
    """Pillow cuts 16-bit colour down to its upper byte, which would blacken 12-bit data."""
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)) > 8)
    return image.format == "PNG" and ";16" in str(image.tile[0].args)  # type: ignore[attr-defined]


def _deep_samples(path: Path, image: Image.Image) -> NDArray[Any]:
    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[image.tell()].aspage()
        samples = page.asarray(maxworkers=1)
    if samples.dtype.kind == "f" and samples.max() <= 1:
        samples = samples * 255
    if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
        samples = white_level(samples) - samples
    return np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else samples


def _upright(samples: NDArray[Any], image: Image.Image) -> NDArray[Any]:
    """Pillow turns a TIFF as it decodes it, and then drops the tag, so nothing turns twice."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
