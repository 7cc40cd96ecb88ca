"""The extractor of the cytomorphometry method. It imports its workings only when it is used."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.extractor import (
    Arrays,
    Column,
    Extractor,
    Features,
    Inputs,
    Overlay,
    Part,
)
from thyroflow.tasks.core.outline import OutlineOptions
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.cytology.working_scale import COARSEST_UM_PER_PX, REGION_PX, UM_PER_PX

if TYPE_CHECKING:
    from thyroflow.tasks.images.pictures import Colour
    from thyroflow.tasks.slides.box import Box
    from thyroflow.tasks.slides.slide import Slide

OUTLINES = "nuclei_outlines"
_MAX_UNRESOLVED = 0.5
_MAX_TILES = 48
"""Of one case that is learnt from, so that no slide outvotes the others."""
_MAX_DRAWN = 12
_MAX_REGIONS_DRAWN = 4
"""Of each picture of a rejected case, which has to be measured again to be drawn."""


class TeachingOptions(OutlineOptions):
    steps: int = Field(400, ge=1, le=10_000)
    """Batches on which the nucleus network is fitted further."""


class Cytomorphometry(Extractor):
    cache_name = "Cytomorphometry"
    revision = 4
    comparable_since = 3
    always_keyed = ("um_per_px", "min_nuclei")
    outline_options = TeachingOptions
    measures_with_outliner = True

    um_per_px: float | None = Field(None, ge=0.02, le=COARSEST_UM_PER_PX)
    """µm per pixel, for images with no um_per_px column and no plausible scale of their own."""
    min_nuclei: int = Field(20, ge=1)
    """A case with fewer measurable nuclei is rejected."""

    def columns(self) -> tuple[Column, ...]:
        return (
            Column("image", "image"),
            Column("um_per_px", "number", required=False),
            Column(OUTLINES, "mask", required=False),
        )

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.slides.formats import companions_of

        return companions_of(path)

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        from thyroflow.tasks.cytology.corrections import read_corrections, require_on_tissue
        from thyroflow.tasks.slides.regions import blank, plan_regions

        parts: list[Part] = []
        for picture, (path, outlines) in enumerate(self._pictures(inputs)):
            with self._open(inputs, path) as slide:
                regions = list(plan_regions(slide, picture=picture, side_px=REGION_PX))
                if outlines:
                    require_on_tissue(read_corrections(outlines, slide), regions, outlines)
            parts += [region.part for region in regions]
        if not parts:
            raise blank(inputs.files["image"])
        return parts

    def measure(self, inputs: Inputs, part: Part) -> Features:
        from thyroflow.tasks.cytology.corrections import read_corrections
        from thyroflow.tasks.cytology.measure_region import measure_region
        from thyroflow.tasks.cytology.network import ready_network
        from thyroflow.tasks.slides.regions import Region

        region = Region.from_part(part)
        path, outlines = self._pictures(inputs)[region.picture]
        with self._open(inputs, path, region.glass) as slide:
            corrections = read_corrections(outlines, slide) if outlines else None
            return measure_region(
                slide, region, ready_network(self.outliner), corrections, REGION_PX
            )

    def combine(self, parts: Sequence[Features]) -> Features:
        from thyroflow.tasks.cytology.features import is_grey, smear_features
        from thyroflow.tasks.cytology.measure_region import correction_notes
        from thyroflow.tasks.cytology.nucleus_table import NucleusTable
        from thyroflow.tasks.slides.damage import slide_notes

        notes = slide_notes(parts) + correction_notes(parts)
        pieces = tuple(piece for part in parts for piece in part.arrays)
        table = NucleusTable.of(pieces, self.min_nuclei)
        if is_grey(table):
            raise CaseError("The image is grey. Give the stained smear, in colour.")
        values = smear_features(table)
        if values["unresolved_share"] > _MAX_UNRESOLVED:
            raise CaseError(
                f"{values['unresolved_share']:.0%} of the image's cellular area is too thick to "
                f"resolve, and the limit is {_MAX_UNRESOLVED:.0%}. Give a thinner part of the "
                f"smear, or outline its nuclei in QuPath and name the file in {OUTLINES}."
            )
        if unresolved_um2 := table.blocks["area_um2"].sum():
            notes += (f"{unresolved_um2:,.0f} µm² of groups were too thick to resolve",)
        count, strays = table.measured.sum(), (~table.measured).sum()
        if count < self.min_nuclei:
            found = (*notes, f"{strays} more lay outside clusters") if strays else notes
            raise CaseError(
                f"The image has too few measurable nuclei: {count}, and min_nuclei is "
                f"{self.min_nuclei}{''.join(f'; {note}' for note in found)}. "
                "Check the scale, or give more of the smear."
            )
        return Features(values, arrays=pieces, notes=notes)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        from thyroflow.tasks.cytology.nucleus_table import NucleusTable
        from thyroflow.tasks.cytology.overlays import draw_picture

        table = NucleusTable.of(features.arrays, self.min_nuclei)
        pictures = self._pictures(inputs)
        overlays: list[Overlay] = []
        for picture, (path, _) in enumerate(pictures[:_MAX_DRAWN]):
            title = f"Picture {picture + 1} of {len(pictures)}, {path.name}"
            only: Sequence[Box] = ()
            with self._open(inputs, path) as slide:
                if not features.values:
                    pieces, only = self._sample(inputs, slide, picture)
                    table = NucleusTable.of(pieces, self.min_nuclei)
                title = title if len(pictures) > 1 else "The smear"
                overlays += draw_picture(slide, table, picture, title, only)
        return overlays

    def is_outlined(self, filled: Collection[str]) -> bool:
        return OUTLINES in filled

    def outline_example(self, inputs: Inputs, options: TeachingOptions) -> Arrays:
        import numpy as np

        from thyroflow.tasks.cytology.corrections import read_corrections
        from thyroflow.tasks.cytology.teaching import tiles_of

        corrected = [(path, outlines) for path, outlines in self._pictures(inputs) if outlines]
        tiles, most = [], max(2, _MAX_TILES // len(corrected))
        for path, outlines in corrected[:_MAX_TILES]:
            with self._open(inputs, path) as slide:
                tiles += tiles_of(slide, read_corrections(outlines, slide), most)
        if not tiles:
            raise CaseError(f"{inputs.files[OUTLINES].name} covers only empty glass.")
        return {"tiles": np.stack(tiles)}

    def learn_outliner(
        self,
        examples: Sequence[Arrays],
        patients: Sequence[int],
        options: TeachingOptions,
        executor: Executor,
    ) -> StoredNetwork:
        from thyroflow.tasks.cytology.teaching import teach

        if not examples:
            raise InputError(
                f"[outline] has learn = true, and no training case has a usable file in "
                f"{OUTLINES}. Name corrected outlines there for more patients: those who are held "
                "out do not teach."
            )
        ((network, losses),) = executor.map(teach, examples, [options.steps])
        for step, loss in losses.items():
            executor.log_metric("outliner.loss", loss, step)
        return network

    def _pictures(self, inputs: Inputs) -> list[tuple[Path, Path | None]]:
        """Each with the file of its corrected outlines, if it has one."""
        from thyroflow.tasks.cytology.corrections import files_of
        from thyroflow.tasks.slides.formats import pictures_in

        paths = pictures_in(inputs.files["image"])
        return list(zip(paths, files_of(inputs.files.get(OUTLINES), paths), strict=True))

    def _open(
        self, inputs: Inputs, path: Path, glass: "Colour | None" = None
    ) -> "AbstractContextManager[Slide]":
        from thyroflow.tasks.slides.scale import Scale
        from thyroflow.tasks.slides.slide import open_slide

        scale = Scale(inputs.numbers.get("um_per_px"), self.um_per_px)
        return open_slide(path, scale, UM_PER_PX, glass, coarsest=COARSEST_UM_PER_PX)

    def _sample(
        self, inputs: Inputs, slide: "Slide", picture: int
    ) -> "tuple[list[Arrays], Sequence[Box]]":
        """The nuclei of a rejected case's picture and, if it is large, the parts looked at."""
        from thyroflow.tasks.slides.regions import plan_regions

        regions = list(plan_regions(slide, picture=picture, side_px=REGION_PX))
        some = regions[:: len(regions) // (_MAX_REGIONS_DRAWN + 1) + 1]
        pieces = [piece for region in some for piece in self.measure(inputs, region.part).arrays]
        return pieces, [box for region in some for box in region.boxes if some != regions]
