"""One frame of a DICOM file, in any transfer syntax that has a decoder."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import as_pixel_options, unpack_bits

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images import dicom_jpeg, jpeg
from thyroflow.tasks.images.decoding import BoundedFile, DamageError
from thyroflow.tasks.images.dicom_values import text, whole

dicom_jpeg.register()


@dataclass(frozen=True)
class Encoding:
    """How a file's frames are stored."""

    header: Dataset
    syntax: uid.UID
    shape: tuple[int, int]
    samples: int
    frames: int

    @classmethod
    def of(cls, header: Dataset) -> Self:
        syntax = uid.UID(text(header.file_meta, "TransferSyntaxUID"))
        try:
            supported = get_decoder(syntax).is_available
        except NotImplementedError:
            supported = False
        if not supported:
            raise CaseError(
                f"is stored as {syntax.name}, which is not supported. Export it uncompressed."
            )
        shape = whole(header, "Rows"), whole(header, "Columns")
        samples, frames = whole(header, "SamplesPerPixel", 1), whole(header, "NumberOfFrames", 1)
        if min(shape) < 1 or samples not in (1, 3) or frames < 0:
            raise DamageError
        return cls(header, syntax, shape, samples, frames or 1)

    @property
    def is_colour_jpeg(self) -> bool:
        jpegs = (*uid.JPEGTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
        return self.samples == 3 and self.syntax in jpegs

    def stored_frame(self, path: Path, index: int) -> NDArray[Any]:
        """From the file that `read_header` read, of which no other frame is loaded."""
        element: Any = self.header.get_item("PixelData", keep_deferred=True)
        if element is None:
            raise DamageError
        if element.value is None and element.is_raw and not self.syntax.is_deflated:
            with BoundedFile(path) as file:
                file.seek(element.value_tell)
                return self.frame(file, index, element.VR)
        if not isinstance(self.header.PixelData, bytes):
            raise DamageError
        return self.frame(BytesIO(self.header.PixelData), index, element.VR)

    def frame(self, pixel_data: BinaryIO, index: int, vr: str | None = None) -> NDArray[Any]:
        """(y, x), or (y, x, RGB). `pixel_data` stands at the start of that element's value."""
        if self.is_colour_jpeg:
            return self.from_jpeg(get_frame(pixel_data, index, number_of_frames=self.frames))
        if whole(self.header, "BitsAllocated") == 1 and not self.syntax.is_encapsulated:
            return self._from_bits(pixel_data, index)
        options = as_pixel_options(self.header, pixel_keyword="PixelData", pixel_vr=vr or "OW")
        return self._sized(get_decoder(self.syntax).as_array(pixel_data, index=index, **options)[0])

    def from_jpeg(self, stream: bytes) -> NDArray[Any]:
        decode = jpeg.decode_jpeg2000
        if self.syntax in uid.JPEGTransferSyntaxes:
            decode = jpeg.decode_jpeg
        tag = text(self.header, "PhotometricInterpretation")
        ycbcr = tag.startswith("YBR") and tag != "YBR_RCT"
        return self._sized(decode(stream, self.shape, tagged_ycbcr=ycbcr))

    def _from_bits(self, pixel_data: BinaryIO, index: int) -> NDArray[Any]:
        """pydicom takes every frame to begin with a byte, but they follow without padding."""
        size = self.shape[0] * self.shape[1]
        start, skipped = divmod(index * size, 8)
        pixel_data.seek(start, 1)
        bits = np.asarray(unpack_bits(pixel_data.read(size // 8 + 2)))[skipped : skipped + size]
        if len(bits) < size:
            raise DamageError
        return bits.reshape(self.shape)

    def _sized(self, samples: NDArray[Any]) -> NDArray[Any]:
        samples = samples[: self.shape[0], : self.shape[1]]
        if samples.shape != (self.shape if self.samples == 1 else (*self.shape, 3)):
            raise DamageError
        return samples
