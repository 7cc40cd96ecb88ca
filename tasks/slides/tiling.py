"""`thyroflow tile`: a slide's patches, cut on the workers and gathered into one HDF5 file.

Overlapping patches share square blocks. A worker compresses each block once, in the form that
HDF5 stores, so that gathering them only copies bytes.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import (
    Arrays,
    Column,
    Extractor,
    Features,
    Inputs,
    Overlay,
    Part,
)
from thyroflow.tasks.images.pictures import Colour
from thyroflow.tasks.slides.box import Box
from thyroflow.tasks.slides.damage import count_tiles, slide_notes
from thyroflow.tasks.slides.formats import companions_of, pictures_in
from thyroflow.tasks.slides.patches import CoveringGrid, Patches, PatchGrid, read_patches
from thyroflow.tasks.slides.regions import REGION_PX, Region, blank, plan_regions
from thyroflow.tasks.slides.scale import COARSEST_UM_PER_PX, FINEST_UM_PER_PX, Scale
from thyroflow.tasks.slides.slide import Slide, open_slide
from thyroflow.tasks.slides.thumbnail import whole

MAX_PATCHES = 5_000_000
_REGION_PATCHES = 32
"""At most, along a side, so that a small stride still leaves a region small."""


class Tiler(Extractor):
    cache_name = "Tiler"
    revision = 2
    always_keyed = ("patch_px", "stride_px", "working_um_per_px", "um_per_px")

    patch_px: int = Field(256, ge=8, le=4096)
    """The side of a patch, in pixels of the working scale."""
    stride_px: int | None = Field(None, ge=1)
    """The step between patches; by default half a patch."""
    working_um_per_px: float | None = Field(None, ge=FINEST_UM_PER_PX, le=COARSEST_UM_PER_PX)
    """The scale of the patches; by default the slide's own."""
    um_per_px: float | None = Field(None, ge=FINEST_UM_PER_PX, le=COARSEST_UM_PER_PX)
    """The scale of slides that record no plausible one."""

    @property
    def grid(self) -> PatchGrid:
        return CoveringGrid(self.patch_px, self.stride_px or self.patch_px // 2)

    @property
    def block_px(self) -> int:
        """The side of an HDF5 chunk. Tiny blocks would cost more to list than they save."""
        shared = math.gcd(self.patch_px, self.grid.stride_px)
        return shared if shared >= max(64, self.patch_px / 8) else self.patch_px

    def columns(self) -> tuple[Column, ...]:
        return (Column("image", "image"),)

    def companions(self, path: Path) -> Sequence[Path]:
        return companions_of(path)

    def plan(self, inputs: Inputs) -> Sequence[Part]:
        stride = self.grid.stride_px
        side_px = min(REGION_PX, _REGION_PATCHES * stride)
        with self._open(inputs) as slide:
            regions, patches = [], 0.0
            for region in plan_regions(slide, reach_px=self.grid.reach_px, side_px=side_px):
                regions.append(region.part)
                patches += sum(box.width * box.height for box in region.boxes) / stride**2
                if patches > MAX_PATCHES:
                    raise CaseError(
                        f"{slide.pyramid.path.name} would give {patches:,.0f} patches or more, and "
                        f"the limit is {MAX_PATCHES:,}. Raise --stride-px or --working-um-per-px."
                    )
        if not regions:
            raise blank(inputs.files["image"])
        return regions

    def measure(self, inputs: Inputs, part: Part) -> Features:
        region = Region.from_part(part)
        with self._open(inputs, region.glass) as slide:
            cuts = [
                cut for box in region.boxes if (cut := read_patches(slide, box, self.grid)).boxes
            ]
            values = {
                **count_tiles(slide, region.boxes),
                "patches": sum(len(cut.boxes) for cut in cuts),
                "um_per_px": slide.um_per_px,
                "level0_um_per_px": slide.level0_um_per_px,
            }
            notes = list(slide.pyramid.notes)
        if self.um_per_px and not math.isclose(
            self.um_per_px, slide.level0_um_per_px, rel_tol=0.01
        ):
            notes.append(f"its own scale of {slide.level0_um_per_px:.4g} µm per pixel was used")
        return Features(values, arrays=(self._packed(cuts),) if cuts else (), notes=tuple(notes))

    def combine(self, parts: Sequence[Features]) -> Features:
        """Its values are `patches`, `um_per_px` and `level0_um_per_px`."""
        notes = slide_notes(parts)
        patches = sum(part.values["patches"] for part in parts)
        if not patches:
            raise CaseError("The slide is blank: no patch is stained enough. Check the file.")
        scales = {name: parts[0].values[name] for name in ("um_per_px", "level0_um_per_px")}
        arrays = tuple(piece for part in parts for piece in part.arrays)
        return Features({"patches": patches, **scales}, arrays=arrays, notes=notes)

    def draw(self, inputs: Inputs, features: Features) -> Sequence[Overlay]:
        with self._open(inputs) as slide:
            view = whole(slide)
        kept = Image.new("L", view.image.size)
        pen, zoom = ImageDraw.Draw(kept), slide.um_per_px / view.um_per_px
        for piece in features.arrays:
            for box in (
                np.hstack([piece["corners"], piece["corners"] + self.patch_px]) * zoom
            ).tolist():
                pen.rectangle(box, 64)
        view.image.paste((0, 200, 80), mask=kept)
        caption = f"{features.values['patches']:,.0f} patches were kept; they are tinted green."
        return [Overlay(caption, np.array(view.image))]

    def _open(self, inputs: Inputs, glass: Colour | None = None) -> AbstractContextManager[Slide]:
        path, *others = pictures_in(inputs.files["image"])
        if others:
            raise CaseError(f"The folder {path.parent.name} holds several pictures. Name each one.")
        scale = Scale(default=self.um_per_px, cure="Give its scale with --um-per-px.")
        return open_slide(path, scale, self.working_um_per_px, glass)

    def _packed(self, cuts: Sequence[Patches]) -> Arrays:
        """`corners` is (patch, xy); `spans` is (patch, block, start and end in `blocks`)."""
        blocks = bytearray()
        known: dict[Box, tuple[int, int]] = {}
        spans = []
        for cut in cuts:
            for block in (block for box in cut.boxes for block in self._blocks(box)):
                if block not in known:
                    start = len(blocks)
                    blocks += imagecodecs.deflate_encode(cut.cut(block).tobytes(), level=1)
                    known[block] = start, len(blocks)
                spans.append(known[block])
        corners = np.array([box[:2] for cut in cuts for box in cut.boxes])
        return {
            "corners": corners,
            "spans": np.reshape(spans, (len(corners), -1, 2)),
            "blocks": np.frombuffer(blocks, np.uint8),
        }

    def _blocks(self, patch: Box) -> Iterator[Box]:
        for top in range(patch.top, patch.bottom, self.block_px):
            for left in range(patch.left, patch.right, self.block_px):
                yield Box(left, top, left + self.block_px, top + self.block_px)


def write_tiles(tiler: Tiler, inputs: Inputs, features: Features, h5_path: Path) -> None:
    """Write the combined `features`, one region at a time."""
    count, side, block = int(features.values["patches"]), tiler.patch_px, tiler.block_px
    scales = {name: features.values[name] for name in ("um_per_px", "level0_um_per_px")}
    zoom = scales["um_per_px"] / scales["level0_um_per_px"]
    places = [(top, left, 0) for top in range(0, side, block) for left in range(0, side, block)]
    with h5py.File(h5_path, "w", libver=("v110", "v110")) as file:
        file.attrs.update(
            scales,
            patch_px=side,
            stride_px=tiler.grid.stride_px,
            slide=inputs.files["image"].name,
        )
        coords = file.create_dataset("coords", (count, 2), np.int64)
        patches = file.create_dataset(
            "patches",
            (count, side, side, 3),
            np.uint8,
            chunks=(1, block, block, 3),
            compression="gzip",
        )
        first, write = 0, patches.id.write_direct_chunk
        for piece in features.arrays:
            blocks, corners = piece["blocks"].data, piece["corners"]
            coords[first : first + len(corners)] = np.rint(corners * zoom)
            for index, spans in enumerate(piece["spans"].tolist(), first):
                for place, (start, end) in zip(places, spans, strict=True):
                    write((index, *place), blocks[start:end])
            first += len(corners)
