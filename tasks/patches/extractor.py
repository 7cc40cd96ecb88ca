"""Cuts a case's colour picture and refractive index into patches on one grid."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field, model_validator

from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Overlay, Part
from thyroflow.tasks.patches.dataset import COLUMNS, MODALITIES, N_PATCHES, Modality, modalities_of

if TYPE_CHECKING:
    from thyroflow.tasks.images.pictures import Colour
    from thyroflow.tasks.patches.view import CaseView
    from thyroflow.tasks.slides.patches import PatchGrid

_PICTURES_DRAWN = 4


class CellPatches(Extractor):
    cache_name = "CellPatches"
    revision = 4
    needs_arrays: ClassVar[bool] = True
    always_keyed = (
        "modalities",
        "um_per_px",
        "working_um_per_px",
        "patch_px",
        "stride_px",
        "min_patches",
        "max_patches",
        "max_brightness",
        "ri_range",
    )

    modalities: tuple[Modality, ...] | None = Field(None, min_length=1)
    """["colour"], ["ri"] or both, which every case then needs; by default, what the table has."""
    um_per_px: float | None = Field(None, gt=0)
    """The scale of files that record none, in µm per pixel."""
    working_um_per_px: float = Field(0.102, ge=0.02, le=10)
    """The scale at which patches are cut."""
    patch_px: int = Field(256, ge=32, le=1024)
    """The side of a patch."""
    stride_px: int | None = Field(None, ge=1)
    """From one patch to the next; by default half a patch."""
    min_patches: int = Field(5, ge=1)
    """A case with fewer patches that show cells is rejected."""
    max_patches: int = Field(200_000, ge=1)
    """A case whose tissue would give more patches is rejected."""
    max_brightness: float | None = Field(None, gt=0, le=255)
    """Keep patches with a mean below this (the study's 170), not those that are stained."""
    ri_range: tuple[float, float] = (1.33, 1.40)
    """The refractive indices that the network sees as black and as white."""
    nuclei: bool = True
    """Whether the head reads cytomorphometry's measurements of the colour picture too."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stride_px and not self.patch_px / 8 <= self.stride_px <= self.patch_px:
            raise ValueError("stride_px must lie between an eighth of patch_px and patch_px")
        if not 1 <= self.ri_range[0] < self.ri_range[1] <= 2:
            raise ValueError("ri_range must be two rising refractive indices, as in [1.33, 1.40]")
        return self

    def columns(self) -> tuple[Column, ...]:
        wanted = [
            modality for modality in MODALITIES if modality in (self.modalities or MODALITIES)
        ]
        images = (Column(COLUMNS[m], "image", required=bool(self.modalities)) for m in wanted)
        return (*images, Column("um_per_px", "number", required=False))

    def check_columns(self, present: Collection[str]) -> None:
        if not set(COLUMNS.values()).intersection(present):
            raise InputError(
                "there is no column image (colour) and no column ri (refractive index). Add one "
                "or both, or give their headers under [cohort.columns]."
            )

    def settled(self, filled: Mapping[str, int]) -> Self:
        """With `modalities` fixed to those that any case of the cohort has."""
        found = tuple(modality for modality in MODALITIES if COLUMNS[modality] in filled)
        return self.model_copy(update={"modalities": self.modalities or found or None})

    def companions(self, path: Path) -> Sequence[Path]:
        from thyroflow.tasks.slides.formats import companions_of

        return companions_of(path)

    @property
    def _grid(self) -> "PatchGrid":
        from thyroflow.tasks.slides.patches import CoveringGrid

        # Stopping at the last whole patch would lose up to half of a small picture.
        stride_px = self.stride_px or self.patch_px // 2
        return CoveringGrid(self.patch_px, stride_px, sliver_px=self.patch_px // 16)

    def _pairs(self, inputs: Inputs) -> list[tuple[Path | None, Path | None]]:
        """The colour picture and the refractive index of each of the case's fields."""
        from thyroflow.tasks.slides.formats import pictures_in

        files = {m: inputs.files.get(COLUMNS[m]) for m in self.modalities or MODALITIES}
        empty = [COLUMNS[modality] for modality, path in files.items() if path is None]
        if len(empty) == len(files) or (empty and self.modalities):
            raise CaseError(f"No file is named in {' or '.join(empty)}. Enter one.")
        image, ri = files.get("colour"), files.get("ri")
        pictures = [None] if image is None else pictures_in(image)
        if image and ri and len(pictures) > 1:
            raise CaseError(
                f"{image.name} holds {len(pictures)} pictures, and {ri.name} shows one field. "
                "Give each pair a row of its own."
            )
        return [(picture, ri) for picture in pictures]

    def _open(
        self,
        inputs: Inputs,
        pair: tuple[Path | None, Path | None],
        glass: "Colour | None" = None,
        coarser: float = 1,
    ) -> "AbstractContextManager[CaseView]":
        from thyroflow.tasks.patches.view import open_view
        from thyroflow.tasks.slides.scale import Scale

        scale = Scale(inputs.numbers.get("um_per_px"), self.um_per_px)
        return open_view(*pair, scale, self.working_um_per_px * coarser, glass)

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        from thyroflow.tasks.patches.cutting import regions_of

        regions = []
        for picture, pair in enumerate(self._pairs(inputs)):
            with self._open(inputs, pair) as view:
                if view.index:
                    view.index.require_within(self.ri_range)
                regions += regions_of(view, picture, self._grid)
        if not regions:
            raise CaseError(f"{inputs.files['image'].name} is blank: nothing on it is stained.")
        area = sum(box.width * box.height for region in regions for box in region.boxes)
        if (count := area // self._grid.stride_px**2) > self.max_patches:
            raise CaseError(
                f"The case's tissue would give up to {count:,} patches, and the limit is "
                f"{self.max_patches:,}. Check its scale, export part of it, or raise max_patches "
                "under [features]."
            )
        return [region.part for region in regions]

    def measure(self, inputs: Inputs, part: Part) -> Features:
        from thyroflow.tasks.patches.cutting import cut
        from thyroflow.tasks.slides.regions import Region

        region = Region.from_part(part)
        with self._open(inputs, self._pairs(inputs)[region.picture], region.glass) as view:
            patches = cut(
                view,
                region,
                self._grid,
                um_per_px=self.working_um_per_px,
                ri_range=self.ri_range,
                max_brightness=self.max_brightness,
            )
            if not (self.nuclei and view.slide):
                return patches
            from thyroflow.tasks.patches.nuclei import find_nuclei

            return replace(patches, arrays=patches.arrays + find_nuclei(view.slide, region))

    def combine(self, parts: Sequence[Features]) -> Features:
        from thyroflow.tasks.slides.damage import slide_notes

        notes = slide_notes(parts)
        count = int(sum(part.values[N_PATCHES] for part in parts))
        if count < self.min_patches:
            raise CaseError(
                f"Too few patches show cells: {count}, where min_patches under [features] asks "
                f"for {self.min_patches}. Check the image and its scale."
            )
        pieces = [piece for part in parts for piece in part.arrays]
        arrays = tuple(piece for piece in pieces if "cells" in list(piece))
        values = {N_PATCHES: float(count)}
        if self.nuclei and "colour" in modalities_of(arrays):
            from thyroflow.tasks.patches.nuclei import nuclear_features

            values |= nuclear_features([piece for piece in pieces if "nuclei" in list(piece)])
        return Features(values, arrays=arrays, notes=notes)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        from thyroflow.tasks.patches.cutting import PREVIEW_PX, previews

        overlays = []
        for picture, pair in enumerate(self._pairs(inputs)[:_PICTURES_DRAWN]):
            with self._open(inputs, pair) as view:
                coarser = max(1, max(view.bounds) / PREVIEW_PX)
            with self._open(inputs, pair, coarser=coarser) as view:
                overlays += previews(view, coarser, picture, features.arrays, self.ri_range)
        return overlays
