"""A pydicom decoder plugin for lossless and 12-bit JPEG, for which its own is under the GPL."""

import imagecodecs
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.uid import JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1

from thyroflow.tasks.images.jpeg import check_scan

DECODER_DEPENDENCIES = dict.fromkeys(
    (JPEGExtended12Bit, JPEGLossless, JPEGLosslessSV1), ("imagecodecs",)
)


def register() -> None:
    for syntax in DECODER_DEPENDENCIES:
        get_decoder(syntax).add_plugin("thyroflow", (__name__, "decode_frame"))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """The samples as stored: pydicom converts YBR by what the DICOM header says."""
    check_scan(frame)
    space = None if runner.samples_per_pixel == 1 else "RGB"
    samples = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    runner.set_option("planar_configuration", 0)
    return bytes(samples.astype(f"<u{runner.bits_allocated // 8}"))
