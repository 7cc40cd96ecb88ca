"""The keys under `[features]` that say how one region is measured."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.radiomics.names import FILTERS, Filter

MAX_LEVELS = 4096
"""The co-occurrence matrices take 32 bytes times the square of the number of grey levels."""

_Millimetres = Annotated[float, Field(ge=0, le=100)]
_BIN_WIDTH = 25.0


class RadiomicsOptions(Options):
    modality: Literal["CT", "MR"] = "CT"
    """What DICOM images must say that they are."""
    region: Literal["as-drawn", "largest-slice"] = "as-drawn"
    """The whole mask, or "largest-slice" for its largest axial slice."""
    label: StrictInt | str | None = None
    """The value or named structure of the mask; needed only where a mask has several."""
    resample_mm: tuple[_Millimetres, _Millimetres, _Millimetres] = (1.0, 1.0, 1.0)
    """The voxel size in x, y and z; 0 keeps an axis."""
    normalise: bool | Literal["region"] = False
    """Scale to mean 0 and SD 100, over the whole image (true) or the region ("region")."""
    bin_width: float = Field(_BIN_WIDTH, gt=0)
    """The width of a grey level."""
    bin_count: int | None = Field(None, ge=2, le=MAX_LEVELS)
    """A fixed number of grey levels, in place of bin_width."""
    filters: tuple[Filter, ...] = Field(FILTERS, min_length=1)
    """The images to measure: 93 features each, and eight images for "wavelet"."""

    @model_validator(mode="after")
    def _one_binning(self) -> Self:
        if self.bin_count and self.bin_width != _BIN_WIDTH:
            raise ValueError("set bin_width or bin_count, not both")
        return self
