"""The JPEG encodings that Pillow does not read."""

from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from thyroflow.tasks.images.dicom_pixels import Encoding

RANDOM = np.random.default_rng(0)


def decoded(pixels, bits, syntax, frame, photometric="MONOCHROME2"):
    dataset = Dataset()
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([bytes(frame)])
    return Encoding.of(dataset).frame(BytesIO(dataset.PixelData), 0)


@pytest.mark.parametrize(
    ("syntax", "predictor"), [(uid.JPEGLosslessSV1, 1), (uid.JPEGLossless, 6)], ids=["70", "57"]
)
@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("u2", 12), ("i2", 12), ("i2", 16)])
def test_lossless_jpeg_gives_the_stored_values(syntax, predictor, dtype, bits):
    least = -(2 ** (bits - 1)) if dtype == "i2" else 0
    pixels = RANDOM.integers(least, least + 2**bits, (20, 31)).astype(dtype)
    stored = pixels.view(f"u{pixels.itemsize}") & 2**bits - 1
    frame = imagecodecs.jpeg8_encode(stored, lossless=True, predictor=predictor, bitspersample=bits)
    assert np.array_equal(decoded(pixels, bits, syntax, frame), pixels)


def test_lossless_colour_is_not_converted():
    pixels = RANDOM.integers(0, 256, (20, 31, 3), np.uint8)
    frame = imagecodecs.jpeg8_encode(pixels, lossless=True, colorspace="RGB", outcolorspace="RGB")
    assert np.array_equal(decoded(pixels, 8, uid.JPEGLosslessSV1, frame, "RGB"), pixels)


def test_twelve_bit_jpeg_is_read_and_half_a_frame_is_not():
    pixels = (np.indices((40, 40)).sum(axis=0) * 50).astype(np.uint16)
    frame = imagecodecs.jpeg8_encode(pixels, level=100, bitspersample=12)
    assert decoded(pixels, 12, uid.JPEGExtended12Bit, frame).astype(int) == pytest.approx(
        pixels.astype(int), abs=2
    )
    with pytest.raises(RuntimeError, match="no end mark"):
        decoded(pixels, 12, uid.JPEGExtended12Bit, frame[:-50])
