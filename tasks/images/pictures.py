"""PNG, JPEG, BMP and plain TIFF files, read into one checked form."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import tiff_metadata
from thyroflow.tasks.images.colour_profile import to_srgb
from thyroflow.tasks.images.decoding import BoundedFile, DamageError, decoding

Rgb = NDArray[np.uint8]
"""(y, x, RGB)"""

Colour = tuple[int, int, int]

MAX_PIXELS = 100_000_000
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"BM", *TIFF_SIGNATURES)
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
_DAMAGED = "cannot be read as a picture: it is truncated or damaged. Export it again."

# MAX_PIXELS takes the place of Pillow's own limit, whose message names no file.
Image.MAX_IMAGE_PIXELS = None


@dataclass(frozen=True)
class Description:
    frames: int = 1
    calibration: tuple[float, float] | None = None
    resolution: tuple[float, float] | None = None
    """Both are µm per pixel, as `tiff_metadata` reads them."""


def describe(path: Path) -> Description:
    with decoding(_DAMAGED, path.name):
        if not _is_tiff(path):
            return Description()
        with tiff_metadata.opened(path) as tiff:
            frames, page = len(_frames(tiff)), tiff.pages.first
            return Description(
                frames, tiff_metadata.calibration(tiff, page), tiff_metadata.resolution(page)
            )


def read_picture(path: Path, *, background: int = 255, frame: int | None = None) -> Rgb:
    """The picture as a viewer shows it, over a grey level `background`.

    A TIFF with several frames needs `frame`, counted from 0.
    """
    return to_rgb(read_colours(path, frame), background=background)


def read_colours(path: Path, frame: int | None = None) -> NDArray[np.uint8]:
    """(y, x, RGB) upright, in 8 bits of sRGB, with alpha after it if there is any."""
    samples, profile = _read(path, frame, in_colour=True)
    has_alpha = samples.shape[2] in (2, 4)
    colours = to_srgb(to_rgb(samples[..., :-1] if has_alpha else samples), profile)
    if not has_alpha:
        return colours
    return np.dstack([colours, np.rint(255 * _opacity(samples)).astype(np.uint8)])


def read_labels(path: Path) -> NDArray[Any]:
    """A mask's stored values, upright, as (y, x). Transparent pixels are 0.

    A palette gives its indices, and a colour that is not grey gives 0xRRGGBB.
    """
    samples, _ = _read(path, None, in_colour=False)
    if samples.shape[2] in (2, 4):
        samples = samples[..., :-1] * (samples[..., -1:] > 0)
    if samples.shape[2] == 1 or (samples == samples[..., :1]).all():
        return samples[..., 0].astype(np.uint8) if samples.dtype == bool else samples[..., 0]
    packed: NDArray[Any] = samples.astype(np.int64) @ np.array([1 << 16, 1 << 8, 1])
    return packed


def to_rgb(
    samples: NDArray[Any], *, background: int | Colour = 255, white: int | None = None
) -> Rgb:
    """Grey or colour samples, with or without alpha, as a new array. `white` is full brightness."""
    samples = np.atleast_3d(samples)
    has_alpha = samples.shape[2] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    if colour.dtype != np.uint8 or white not in (None, 255):
        scale = np.float32(255 / (white or white_level(colour)))
        colour = np.rint(colour * scale).clip(0, 255).astype(np.uint8)
    if has_alpha:
        opacity = _opacity(samples)
        colour = np.rint(
            colour * opacity + np.array(background, np.float32) * (1 - opacity)
        ).astype(np.uint8)
    return np.array(np.broadcast_to(colour, (*colour.shape[:2], 3)), order="C")


def white_level(samples: NDArray[Any]) -> int:
    """Cameras put 8, 10, 12 or 14 bits into 16 without saying so; the brightest pixel tells."""
    brightest = samples.max()
    if samples.dtype.kind == "f" and brightest <= 1:
        return 1
    return next((2**bits - 1 for bits in (8, 10, 12, 14) if brightest < 2**bits), 2**16 - 1)


def _opacity(samples: NDArray[Any]) -> NDArray[np.float32]:
    alpha = samples[..., -1:]
    opaque = np.iinfo(alpha.dtype).max if alpha.dtype.kind in "iu" else white_level(alpha)
    return np.asarray(alpha / np.float32(opaque), np.float32).clip(0, 1)


def _is_tiff(path: Path) -> bool:
    """Refuses what is no picture at all."""
    if path.is_dir():
        raise CaseError(f"{path.name} is a folder. Name one picture.")
    with path.open("rb") as file:
        start = file.read(4)
    if not any(start.startswith(known) or known.startswith(start) for known in _SIGNATURES):
        raise CaseError(
            f"{path.name} is in a format that is not supported. Export it as PNG or TIFF."
        )
    return start in TIFF_SIGNATURES


def _read(path: Path, frame: int | None, *, in_colour: bool) -> tuple[NDArray[Any], Any]:
    """Upright (y, x, sample) at the stored depth, and the ICC profile."""
    with decoding(_DAMAGED, path.name):
        if _is_tiff(path):
            return _read_tiff(path, frame, in_colour)
        _chosen(path, frame, 1)
        with _opened(path) as image:
            # Pillow cuts 16-bit colour down to its upper byte, which would blacken 12-bit data.
            if image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile):
                samples = np.asarray(imagecodecs.png_decode(path.read_bytes()))
            else:
                samples = _pillow_samples(image, in_colour)
            orientation = image.getexif().get(ExifTags.Base.Orientation)
            return _upright(samples, orientation), image.info.get("icc_profile")


def _read_tiff(path: Path, frame: int | None, in_colour: bool) -> tuple[NDArray[Any], Any]:
    with tiff_metadata.opened(path) as tiff:
        frames = _frames(tiff)
        pages = frames[_chosen(path, frame, len(frames))]
        tags = tiff_metadata.checked(pages[0])
        _check_size(path, tags.imagewidth * tags.imagelength)
        if tags.compression not in tifffile.TIFF.DECOMPRESSORS or tags.samplesperpixel > 4:
            raise _unsupported(path)
        if len(pages) == 1 and tags.dtype in (np.dtype(bool), np.dtype("u1")):
            # Pillow knows palettes, CMYK and YCbCr, and turns the picture upright.
            with _opened(path) as image:
                image.seek(pages[0].index)
                _check_size(path, image.width * image.height)
                return np.atleast_3d(_pillow_samples(image, in_colour)), tags.iccprofile
        plain = tags.photometric in (0, 1, 2) and tags.axes in ("YX", "YXS", "SYX")
        if not plain or tags.dtype is None or tags.dtype.kind not in "iuf":
            raise _unsupported(path)
        channels = [np.nan_to_num(tiff_metadata.decoded(page, tags)) for page in pages]
        samples = np.moveaxis(channels[0], 0, -1) if tags.axes == "SYX" else np.dstack(channels)
        if tags.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            samples = white_level(samples) - samples.astype(np.float32)
        return _upright(samples, tags.tags.valueof("Orientation")), tags.iccprofile


def _frames(tiff: tifffile.TiffFile) -> list[tiff_metadata.Pages]:
    """Thumbnails are not frames, and neither are the channels of one picture."""
    if not tiff.pages:
        raise DamageError
    size = tiff_metadata.checked(tiff.pages.first).shape
    if tiff.series and "channel" in tiff.series[0].sizes:
        return tiff_metadata.pictures_of(tiff.series[0], tiff)
    pages = [page for page in tiff.pages if page.shape == size]
    if not tiff_metadata.is_whole(tiff):
        raise DamageError
    return [(page,) for page in pages]


def _chosen(path: Path, frame: int | None, frames: int) -> int:
    if frame is None and frames > 1:
        raise CaseError(f"{path.name} has {frames} frames. Save the one to use.")
    if not 0 <= (frame or 0) < frames:
        raise CaseError(f"{path.name} has only {frames} frames. Choose one of them.")
    return frame or 0


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    try:
        with BoundedFile(path) as file, Image.open(file, formats=_FORMATS) as image:
            _check_size(path, image.width * image.height)
            yield image
    except UnidentifiedImageError:
        if _is_tiff(path):  # tifffile has found it sound.
            raise _unsupported(path) from None
        raise


def _pillow_samples(image: Image.Image, in_colour: bool) -> NDArray[Any]:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    # NumPy would swallow an error in decoding.
    image.load()
    return np.asarray(image.convert(mode) if in_colour and image.mode != mode else image)


def _check_size(path: Path, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise CaseError(
            f"{path.name} has {pixels:,} pixels, and the limit for a picture is {MAX_PIXELS:,}. "
            "Crop it, or save it as a tiled TIFF."
        )


def _unsupported(path: Path) -> CaseError:
    return CaseError(
        f"{path.name} has a compression or a kind of pixel that is not supported. "
        "Export it in grey or RGB, without compression."
    )


def _upright(samples: NDArray[Any], orientation: Any) -> NDArray[Any]:
    samples = np.atleast_3d(samples)
    if orientation in (5, 6, 7, 8):
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
