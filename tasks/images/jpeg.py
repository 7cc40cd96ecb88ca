"""Colour JPEG and JPEG 2000 streams within DICOM and TIFF, whose tags often mislabel them."""

import re
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyroflow.tasks.images.decoding import DamageError

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN, _JFIF, _ADOBE = 0xDA, 0xE0, 0xEE
_START_OF_FRAME = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA)
_LOSSLESS = 0xC3


def decode_jpeg(
    stream: bytes, shape: tuple[int, int], *, tagged_ycbcr: bool, tables: bytes | None = None
) -> NDArray[Any]:
    """Grey or RGB samples, at most `shape` large. The tag counts only if the stream is silent."""
    check_scan(stream)
    segments = list(_segments(stream))
    marker, frame = next(((m, body) for m, body in segments if m in _START_OF_FRAME), (0, b""))
    if len(frame) < 6 or len(frame) != 6 + 3 * frame[5]:
        raise DamageError
    _check_size((int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5])), shape)
    if frame[5] != 3:
        return np.asarray(imagecodecs.jpeg8_decode(stream, tables=tables))
    adobe = [body[11] for m, body in segments if m == _ADOBE and body[:5] == b"Adobe" and body[11:]]
    if marker == _LOSSLESS:
        samples = imagecodecs.jpeg8_decode(stream, colorspace="RGB", outcolorspace="RGB")
        return _from_ycbcr(samples) if tagged_ycbcr else np.asarray(samples)
    if len(set(frame[7::3])) > 1:  # Only chroma is ever subsampled.
        ycbcr = True
    elif adobe or frame[6::3] == b"RGB":
        ycbcr = any(adobe)
    else:
        ycbcr = tagged_ycbcr or any(m == _JFIF and body[:4] == b"JFIF" for m, body in segments)
    space = "YCbCr" if ycbcr else "RGB"
    return np.asarray(
        imagecodecs.jpeg8_decode(stream, tables=tables, colorspace=space, outcolorspace="RGB")
    )


def decode_jpeg2000(stream: bytes, shape: tuple[int, int], *, tagged_ycbcr: bool) -> NDArray[Any]:
    """As `decode_jpeg`. The decoder itself undoes a colour transform and subsampled chroma."""
    start = stream.find(b"\xff\x4f\xff\x51")
    segments = dict(_segments(stream[start:]))
    size, coding = segments.get(0x51, b""), segments.get(0x52, b"")
    if start < 0 or len(size) < 39 or len(size) > 48 or len(coding) < 5:
        raise DamageError
    right, bottom, left, top = (int.from_bytes(size[at : at + 4]) for at in (2, 6, 10, 14))
    _check_size((bottom - top, right - left), shape)
    samples = np.asarray(imagecodecs.jpeg2k_decode(stream))
    # A JP2 wrapper names its colour space, which the decoder follows too.
    settled = start > 0 or coding[4] or len(set(size[37::3])) > 1
    return _from_ycbcr(samples) if tagged_ycbcr and not settled else samples


def check_scan(stream: bytes) -> None:
    """libjpeg paints over damage in silence; a sound scan runs unbroken to its end mark."""
    marker = _MARKER.search(stream, stream.rfind(b"\xff\xda") + 2)
    if marker is None or marker[0] != b"\xff\xd9":
        raise DamageError("The scan has no end mark.")


def _segments(stream: bytes) -> Iterator[tuple[int, bytes]]:
    """The markers before the first scan or tile, each with its content."""
    at = 2
    while len(head := stream[at : at + 4]) == 4 and head[0] == 0xFF:
        if head[1] in (_START_OF_SCAN, 0x90):
            return
        end = at + 1 if head[1] == 0xFF else at + 2 + int.from_bytes(head[2:])
        yield head[1], stream[at + 4 : end]
        at = end


def _check_size(stated: tuple[int, int], most: tuple[int, int]) -> None:
    """Before a decoder allocates it. Some writers pad to whole blocks."""
    if not all(0 < side <= limit + 15 for side, limit in zip(stated, most, strict=True)):
        raise DamageError


def _from_ycbcr(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.dtype != np.uint8 or samples.shape[2:] != (3,):
        raise DamageError
    return np.asarray(
        Image.frombytes("YCbCr", samples.shape[1::-1], samples.tobytes()).convert("RGB")
    )
