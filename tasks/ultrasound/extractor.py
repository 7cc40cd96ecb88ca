"""The columns and options of `ultrasound-radiomics`. It imports no imaging library until used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from thyroflow.tasks.core.errors import CaseError, InputError, ReasonCode
from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Overlay, Part

if TYPE_CHECKING:
    from thyroflow.tasks.images.ultrasound import Scan
    from thyroflow.tasks.ultrasound.features import UltrasoundCase
    from thyroflow.tasks.ultrasound.outline import Nodule

BOX = ("xmin", "ymin", "xmax", "ymax")
MIN_PIXEL_MM, MAX_PIXEL_MM = 0.01, 1.0
_NEEDS_MASK = (
    "The nodule has only a box, and the model is for traced outlines, whose features differ. "
    'Draw a mask, or train with outline = "box" under [features].'
)


class UltrasoundRadiomics(Extractor):
    cache_name = "UltrasoundRadiomics"
    revision = 2
    always_keyed = ("scale", "pixel_mm", "working_mm", "label", "bin_width")

    scale: Literal["mm", "pixels"] = "mm"
    """With "pixels", sizes stay in pixels and no case needs a scale."""
    pixel_mm: float | None = Field(None, ge=MIN_PIXEL_MM, le=MAX_PIXEL_MM)
    """A pixel's width, for cases with neither a pixel_mm cell nor a DICOM region."""
    working_mm: float = Field(0.1, ge=0.03, le=0.5)
    """The pixel size to which pictures with a scale are brought, so that their textures compare."""
    label: Annotated[StrictInt, Field(ge=1)] | str | None = None
    """The nodule's value or name in a mask that has several."""
    outline: Literal["box", "mask"] | None = None
    """With "box" a mask counts as its box, and "mask" takes no box. By default, as most cases."""
    bin_width: float = Field(16.0, ge=1, le=128)
    """The width of a grey level in the radiomics features, on the scale of 0 to 255."""

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if self.scale == "pixels" and self.pixel_mm is not None:
            raise ValueError('pixel_mm has no effect with scale = "pixels"; remove one of them')
        return self

    def columns(self) -> tuple[Column, ...]:
        masks, numbers = ("mask", "thyroid_mask", "muscle_mask"), (*BOX, "frame", "pixel_mm")
        return (
            Column("image", "image"),
            *(Column(name, "mask", required=False) for name in masks),
            *(Column(name, "number", required=False) for name in numbers),
        )

    def check_columns(self, present: Collection[str]) -> None:
        if "mask" not in present and (missing := [name for name in BOX if name not in present]):
            raise InputError(
                f"There is no column mask, and no {', '.join(missing)} for a box. Add one or the "
                "other, or name your headers under [cohort.columns]."
            )

    def settled(self, filled: Mapping[str, int]) -> Self:
        """A box and a mask of one nodule give different features, so a model meets one kind."""
        most = "mask" if 2 * filled.get("mask", 0) > filled.get("image", 0) else "box"
        return self.model_copy(update={"outline": self.outline or most})

    def signature(self, revision: int) -> tuple[str, int, dict[str, Any]]:
        """The first revision had no `outline`, and its keys must still be found."""
        own = self.model_copy(update={"outline": None}) if revision == 1 else self
        return Extractor.signature(own, revision)

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.images.scans import companions

        return companions(path)

    def measure(self, inputs: Inputs, part: Part) -> Features:
        case = self._read_case(inputs)
        return Features(case.features(self.bin_width), notes=case.nodule.notes)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        return [self._read_case(inputs).overlay()]

    def _read_case(self, inputs: Inputs) -> "UltrasoundCase":
        from thyroflow.tasks.images.ultrasound_files import read_scan
        from thyroflow.tasks.images.ultrasound_masks import read_mask
        from thyroflow.tasks.ultrasound.features import UltrasoundCase
        from thyroflow.tasks.ultrasound.gland import whole_gland
        from thyroflow.tasks.ultrasound.roi import Roi, Unit

        files, gland, muscle = inputs.files, None, None
        with _column("image"):
            scan = read_scan(files["image"], inputs.numbers.get("frame"))
        nodule = self._nodule(inputs, scan)
        if self.scale == "pixels":
            roi = Roi.of(scan, nodule, (scan.aspect, 1.0), Unit("px", 1.0))
        else:
            height, width = self._pixel_mm(inputs, scan, nodule)
            zoom = height / self.working_mm, width / self.working_mm
            roi = Roi.of(scan, nodule, zoom, Unit("mm", self.working_mm))
        if path := files.get("thyroid_mask"):
            with _column("thyroid_mask"):
                gland = whole_gland(read_mask(path, scan), nodule, path.name)
        if path := files.get("muscle_mask"):
            with _column("muscle_mask"):
                muscle = read_mask(path, scan)
        return UltrasoundCase(scan, nodule, roi, gland, muscle)

    def _nodule(self, inputs: Inputs, scan: "Scan") -> "Nodule":
        from thyroflow.tasks.images.ultrasound_masks import read_outline
        from thyroflow.tasks.ultrasound.outline import boxed, from_box, from_mask

        if path := inputs.files.get("mask"):
            with _column("mask"):
                drawn = read_outline(path, scan, self.label)
                if not isinstance(drawn, tuple):
                    nodule = from_mask(drawn, path.name)
                    return boxed(nodule) if self.outline == "box" else nodule
        elif missing := [name for name in BOX if name not in inputs.numbers]:
            raise CaseError(
                f"There is no mask, and the box lacks {', '.join(missing)}. Fill in one of them."
            )
        else:
            xmin, ymin, xmax, ymax = (inputs.numbers[name] for name in BOX)
            drawn = xmin, ymin, xmax, ymax
        if self.outline == "mask":
            raise CaseError(_NEEDS_MASK, ReasonCode.NEEDS_MASK)
        return from_box(drawn, scan.shape)

    def _pixel_mm(self, inputs: Inputs, scan: "Scan", nodule: "Nodule") -> tuple[float, float]:
        """(y, x)"""
        if (width := inputs.numbers.get("pixel_mm")) is not None:
            size, source = (width * scan.aspect, width), "column pixel_mm"
        elif region := scan.pixel_mm_at(*nodule.centre):
            size, source = region, scan.name
        elif self.pixel_mm is not None:
            return self.pixel_mm * scan.aspect, self.pixel_mm
        else:
            why = ": its region does not fit it, as after resizing" if scan.is_resized else ""
            raise CaseError(
                f"{scan.name} has no scale at the nodule{why}. Give pixel_mm as a column or under "
                '[features], or set scale = "pixels" there.'
            )
        if min(size) < MIN_PIXEL_MM or max(size) > MAX_PIXEL_MM:
            raise CaseError(
                f"{source} gives {size[1]:g} mm per pixel, outside {MIN_PIXEL_MM:g} to "
                f"{MAX_PIXEL_MM:g}. Put a pixel's width in millimetres in the pixel_mm column."
            )
        return size


@contextmanager
def _column(name: str) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise CaseError(f"column {name}: {error}", error.code) from None
