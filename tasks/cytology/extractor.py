"""The extractor of the cytomorphometry method. It imports its workings only when it is used."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Overlay, Part
from thyroflow.tasks.cytology.working_scale import COARSEST_UM_PER_PX, REGION_PX, UM_PER_PX

if TYPE_CHECKING:
    from thyroflow.tasks.slides.scale import Scale

_MAX_DRAWN = 12


class Cytomorphometry(Extractor):
    cache_name = "Cytomorphometry"
    revision = 2
    always_keyed = ("um_per_px", "min_nuclei")

    um_per_px: float | None = Field(None, ge=0.02, le=COARSEST_UM_PER_PX)
    """µm per pixel, for images with no um_per_px column and no plausible scale of their own."""
    min_nuclei: int = Field(20, ge=1)
    """A case with fewer measurable nuclei is rejected."""

    def columns(self) -> tuple[Column, ...]:
        return Column("image", "image"), Column("um_per_px", "number", required=False)

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.slides.formats import companions_of

        return companions_of(path)

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        from thyroflow.tasks.slides.formats import pictures_in
        from thyroflow.tasks.slides.regions import blank, plan_regions
        from thyroflow.tasks.slides.slide import open_slide

        parts: list[Part] = []
        for picture, path in enumerate(pictures_in(inputs.files["image"])):
            with open_slide(
                path, self._scale(inputs), UM_PER_PX, coarsest=COARSEST_UM_PER_PX
            ) as slide:
                parts += [r.part for r in plan_regions(slide, picture=picture, side_px=REGION_PX)]
        if not parts:
            raise blank(inputs.files["image"])
        return parts

    def measure(self, inputs: Inputs, part: Part) -> Features:
        from thyroflow.tasks.cytology.measure_region import measure_region
        from thyroflow.tasks.slides.formats import pictures_in
        from thyroflow.tasks.slides.regions import Region
        from thyroflow.tasks.slides.slide import open_slide

        region = Region.from_part(part)
        path = pictures_in(inputs.files["image"])[region.picture]
        with open_slide(path, self._scale(inputs), UM_PER_PX, region.glass) as slide:
            return measure_region(slide, region)

    def combine(self, parts: Sequence[Features]) -> Features:
        from thyroflow.tasks.cytology.features import smear_features
        from thyroflow.tasks.cytology.nucleus_table import NucleusTable
        from thyroflow.tasks.slides.damage import slide_notes

        notes = slide_notes(parts)
        if clump_um2 := sum(part.values["clump_um2"] for part in parts):
            notes += (f"{clump_um2:,.0f} µm² of clumps too thick to resolve were left unmeasured",)
        pieces = tuple(piece for part in parts for piece in part.arrays)
        table = NucleusTable.of(pieces, self.min_nuclei)
        count, strays = table.measured.sum(), (~table.measured).sum()
        if count < self.min_nuclei:
            found = (*notes, f"{strays} more lay outside clusters") if strays else notes
            raise CaseError(
                f"The image has too few measurable nuclei: {count}, and min_nuclei is "
                f"{self.min_nuclei}{''.join(f'; {note}' for note in found)}. "
                "Check the scale, or give more of the smear."
            )
        values = smear_features(table.nuclei[table.measured], table.cluster[table.measured])
        return Features(values, arrays=pieces, notes=notes)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        from thyroflow.tasks.cytology.nucleus_table import NucleusTable
        from thyroflow.tasks.cytology.overlays import draw_picture
        from thyroflow.tasks.slides.formats import pictures_in
        from thyroflow.tasks.slides.slide import open_slide

        table = NucleusTable.of(features.arrays, self.min_nuclei)
        paths = pictures_in(inputs.files["image"])
        overlays: list[Overlay] = []
        for picture, path in enumerate(paths[:_MAX_DRAWN]):
            title = f"Picture {picture + 1} of {len(paths)}" if len(paths) > 1 else "The smear"
            with open_slide(path, self._scale(inputs), UM_PER_PX) as slide:
                overlays += draw_picture(slide, table, picture, title)
        return overlays

    def _scale(self, inputs: Inputs) -> "Scale":
        from thyroflow.tasks.slides.scale import Scale

        return Scale(inputs.numbers.get("um_per_px"), self.um_per_px)
