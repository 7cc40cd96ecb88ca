"""The columns and options of `ultrasound-radiomics`. It imports no imaging library until used."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, StrictInt, model_validator

from thyroflow.tasks.core.errors import CaseError, InputError, ReasonCode
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import (
    ENCODER,
    Arrays,
    Column,
    Extractor,
    Features,
    Inputs,
    Overlay,
    Part,
)
from thyroflow.tasks.core.options import LOCAL_FOLDER, WeightsSource
from thyroflow.tasks.core.outline import BOX as BOX
from thyroflow.tasks.core.outline import NoduleOutlineOptions, Outline, read_points
from thyroflow.tasks.core.stored_network import StoredNetwork

if TYPE_CHECKING:
    from thyroflow.tasks.images.ultrasound import Scan
    from thyroflow.tasks.ultrasound.candidates import Detection
    from thyroflow.tasks.ultrasound.features import UltrasoundCase
    from thyroflow.tasks.ultrasound.outline import Nodule
    from thyroflow.tasks.ultrasound.view import View

MIN_PIXEL_MM, MAX_PIXEL_MM = 0.01, 1.0
_NEEDS_MASK = (
    "The nodule has only a box, and the model is for traced outlines, whose features differ. "
    'Draw a mask, or train with outline = "box" under [features].'
)


class UltrasoundRadiomics(Extractor):
    cache_name = "UltrasoundRadiomics"
    revision = 2
    always_keyed = ("scale", "pixel_mm", "working_mm", "label", "bin_width")
    outline_options = NoduleOutlineOptions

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
    encoder: WeightsSource | None = Field(None, exclude_if=lambda source: source is None)
    """A frozen network whose embedding of the nodule joins the features, such as
    "facebook/dinov2-small": a DINOv2 or a ViT, by its name on the Hugging Face hub or a folder."""

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if self.scale == "pixels" and self.pixel_mm is not None:
            raise ValueError('pixel_mm has no effect with scale = "pixels"; remove one of them')
        return self

    def columns(self) -> tuple[Column, ...]:
        masks, numbers = ("mask", "thyroid_mask", "muscle_mask"), (*BOX, "frame", "pixel_mm")
        texts = ("polygon", "callipers", "outline_confirmed") if self.outlines else ()
        return (
            Column("image", "image"),
            *(Column(name, "mask", required=False) for name in masks),
            *(Column(name, "number", required=False) for name in numbers),
            *(Column(name, "text", required=False) for name in texts),
        )

    def check_columns(self, present: Collection[str]) -> None:
        missing = [name for name in BOX if name not in present]
        # Part of a box is a mistake in the headers, and no wish for automatic outlines.
        if "mask" not in present and missing and not (self.outlines and len(missing) == len(BOX)):
            raise InputError(
                f"There is no column mask, and no {', '.join(missing)} for a box. Add one or the "
                "other, or name your headers under [cohort.columns]."
            )

    def settled(self, filled: Mapping[str, int]) -> Self:
        """A box and a mask of one nodule give different features, so a model meets one kind."""
        most = "mask" if 2 * filled.get("mask", 0) > filled.get("image", 0) else "box"
        settled = self.model_copy(update={"outline": self.outline or most})
        if self.encoder is None or ENCODER in self.networks:
            return settled
        from thyroflow.tasks.networks.published_encoder import published_encoder

        # A version names no path, and the weights' digest says which they were.
        name = LOCAL_FOLDER if Path(self.encoder).is_absolute() else self.encoder
        named = settled.model_copy(update={"encoder": name})
        return named.with_networks(encoder=published_encoder(self.encoder))

    def signature(self, revision: int) -> tuple[str, int, dict[str, Any]]:
        """The first revision had no `outline`, and its keys must still be found."""
        own = self.model_copy(update={"outline": None}) if revision == 1 else self
        return Extractor.signature(own, revision)

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.images.scans import companions

        return companions(path)

    def measure(self, inputs: Inputs, part: Part) -> Features:
        view = _read_view(inputs)
        nodule, outline = self._outlined(inputs, view)
        values = self._case(inputs, view.scan, nodule).features(self.bin_width)
        if encoder := self.networks.get(ENCODER):
            values |= view.embedding(encoder, nodule)
        return Features(values, notes=nodule.notes, outline=outline)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        view = _read_view(inputs)
        scan = view.scan
        if self.outliner is None:
            return [self._case(inputs, scan, self._drawn(inputs, scan)).overlay()]
        drawn = self._drawn(inputs, scan).mask if self._has_outline(inputs) else None
        overlays = [_detection(self.outliner, view).overlay(drawn)]
        # What it saw is worth showing even where nothing could be measured.
        with suppress(CaseError):
            overlays.append(self._case(inputs, scan, self._outlined(inputs, view)[0]).overlay())
        return overlays

    def is_outlined(self, filled: Collection[str]) -> bool:
        return any(name in filled for name in ("mask", "polygon", *BOX))

    def outline_example(self, inputs: Inputs, options: NoduleOutlineOptions) -> Arrays:
        from thyroflow.tasks.images.ultrasound_masks import read_outline
        from thyroflow.tasks.outlines.spec import VIEW_SHAPES
        from thyroflow.tasks.ultrasound.view import shrunk

        view = _read_view(inputs)
        drawn = self._drawn(inputs, view.scan).mask
        if path := inputs.files.get("mask"):
            # With the other half of a split screen, which is not background either.
            pieces = read_outline(path, view.scan, self.label)
            drawn = drawn if isinstance(pieces, tuple) else drawn | pieces
        shape = VIEW_SHAPES[options.backbone]
        window = view.field_window(shape)
        return {"view": view.both_ways(window, shape), "target": shrunk(drawn, window, shape)}

    def learn_outliner(
        self,
        examples: Sequence[Arrays],
        patients: Sequence[int],
        options: NoduleOutlineOptions,
        executor: Executor,
    ) -> StoredNetwork:
        from thyroflow.tasks.outlines.learning import learn

        return learn(examples, patients, options, executor)

    def _has_outline(self, inputs: Inputs) -> bool:
        return self.is_outlined({*inputs.files, *inputs.numbers, *inputs.texts})

    def _outlined(self, inputs: Inputs, view: "View") -> tuple["Nodule", Outline | None]:
        """The nodule to measure, and what the outliner has to say of it."""
        from thyroflow.tasks.ultrasound.outline import from_box, from_polygon

        scan = view.scan
        if self.outliner is None:
            return self._drawn(inputs, scan), None
        detection = _detection(self.outliner, view)
        if self._has_outline(inputs):
            nodule = self._drawn(inputs, scan)
            outline = detection.judge(nodule, confirmed=_is_confirmed(inputs))
        else:
            with _column("callipers"):
                callipers = read_points(cell, 2) if (cell := inputs.texts.get("callipers")) else ()
            outline = detection.choose(callipers)
            traced = self.outline == "mask"
            nodule = (
                from_polygon(outline.polygon, scan.shape)
                if traced
                else from_box(outline.box, scan.shape)
            )
        scale = self.pixel_size(inputs, scan, nodule)[::-1] if self.scale == "mm" else None
        polygon = outline.polygon if self.outline == "mask" else ()
        return nodule, replace(
            outline,
            polygon=polygon,
            pixel_mm=scale,
            has_callipers=view.is_marked(outline.box),
            outliner=self.outliner.digest,
        )

    def _case(self, inputs: Inputs, scan: "Scan", nodule: "Nodule") -> "UltrasoundCase":
        from thyroflow.tasks.images.ultrasound_masks import read_mask
        from thyroflow.tasks.ultrasound.features import UltrasoundCase
        from thyroflow.tasks.ultrasound.gland import whole_gland
        from thyroflow.tasks.ultrasound.roi import Roi, Unit

        files, gland, muscle = inputs.files, None, None
        if self.scale == "pixels":
            roi = Roi.of(scan, nodule, (scan.aspect, 1.0), Unit("px", 1.0))
        else:
            height, width = self.pixel_size(inputs, scan, nodule)
            zoom = height / self.working_mm, width / self.working_mm
            roi = Roi.of(scan, nodule, zoom, Unit("mm", self.working_mm))
        if path := files.get("thyroid_mask"):
            with _column("thyroid_mask"):
                gland = whole_gland(read_mask(path, scan), nodule, path.name)
        if path := files.get("muscle_mask"):
            with _column("muscle_mask"):
                muscle = read_mask(path, scan)
        return UltrasoundCase(scan, nodule, roi, gland, muscle)

    def _drawn(self, inputs: Inputs, scan: "Scan") -> "Nodule":
        from thyroflow.tasks.images.ultrasound_masks import read_outline
        from thyroflow.tasks.ultrasound.outline import boxed, from_box, from_mask, from_polygon

        if path := inputs.files.get("mask"):
            with _column("mask"):
                drawn = read_outline(path, scan, self.label)
                if not isinstance(drawn, tuple):
                    nodule = from_mask(drawn, path.name)
                    return boxed(nodule) if self.outline == "box" else nodule
        elif cell := inputs.texts.get("polygon"):
            with _column("polygon"):
                nodule = from_polygon(read_points(cell, 3), scan.shape)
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

    def pixel_size(self, inputs: Inputs, scan: "Scan", nodule: "Nodule") -> tuple[float, float]:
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


def _read_view(inputs: Inputs) -> "View":
    from thyroflow.tasks.images.ultrasound_files import read_scan
    from thyroflow.tasks.ultrasound.view import View

    with _column("image"):
        return View(read_scan(inputs.files["image"], inputs.numbers.get("frame")))


def _detection(outliner: StoredNetwork, view: "View") -> "Detection":
    from thyroflow.tasks.ultrasound.candidates import Detection

    return Detection.of(outliner, view)


def _is_confirmed(inputs: Inputs) -> bool:
    return inputs.texts.get("outline_confirmed", "").casefold() in ("yes", "y", "true", "1")


@contextmanager
def _column(name: str) -> Iterator[None]:
    try:
        yield
    except CaseError as error:
        raise CaseError(f"column {name}: {error}", error.code) from None
