"""Reading patches beside OpenSlide, two workers beside one, and memory as a slide grows.

    python -m benchmarks.tiling [reading] [workers] [memory]

`workers` is in wall time and needs two idle cores. Together they write about 3 GB of scratch.
"""

import multiprocessing
import sys
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np
import openslide
from numpy.typing import NDArray

from benchmarks.large_slide import NUCLEI_PER_FIELD, smear_layout, write_slide
from benchmarks.measure import DATA, Ratio, cpu_seconds, peak_megabytes, print_ratios
from thyroflow.tasks.core.extractor import Extractor, Features, Inputs, Part
from thyroflow.tasks.cytology.extractor import Cytomorphometry
from thyroflow.tasks.images.pictures import Rgb
from thyroflow.tasks.slides.glass import WHITE
from thyroflow.tasks.slides.patches import PatchGrid
from thyroflow.tasks.slides.regions import REGION_PX
from thyroflow.tasks.slides.scale import Scale
from thyroflow.tasks.slides.slide import open_slide
from thyroflow.tasks.slides.tiling import Tiler, write_tiles

GRID = PatchGrid(256, 128)


def _our_patches(path: Path) -> Iterator[tuple[tuple[int, int], Rgb]]:
    with open_slide(path, Scale(), glass=WHITE) as slide:
        for square in slide.bounds.cells(REGION_PX, REGION_PX):
            if boxes := GRID.boxes(slide.bounds, square):
                window = boxes[0].joined(boxes[-1])
                pixels = slide.read(window)
                yield from (((b.left, b.top), pixels[b.inside(window)].copy()) for b in boxes)


def _their_patches(path: Path, corners: list[tuple[int, int]]) -> Iterator[Rgb]:
    with openslide.OpenSlide(path) as slide:
        for corner in corners:
            yield np.asarray(slide.read_region(corner, 0, (256, 256)).convert("RGB"))


def _reading_ratio(what: str, path: Path) -> Ratio:
    corners = sorted((corner for corner, _ in _our_patches(path)), key=lambda corner: corner[::-1])
    sampled = {corner: patch for corner, patch in _our_patches(path) if corner in corners[::20]}
    pairs = zip(sampled.values(), _their_patches(path, list(sampled)), strict=True)
    difference = max(abs(ours.astype(int) - theirs).max() for ours, theirs in pairs)
    print(f"{what}: {len(corners):,} patches; sampled pixels differ by at most {difference}")
    peer = cpu_seconds(lambda: sum(1 for _ in _their_patches(path, corners)), warm=False)
    ours = cpu_seconds(lambda: sum(1 for _ in _our_patches(path)), warm=False)
    return Ratio(what, "CPU-ms a patch", 1e3 * peer / len(corners), 1e3 * ours / len(corners), 3)


def reading(folder: Path) -> None:
    write_slide(folder / "solid.svs", 6144, np.ones((6, 6), bool))
    slides = {
        "synthetic, 6,144 px": folder / "solid.svs",
        "CMU-1 small region": DATA / "slides" / "cmu-1-small-region.svs",
    }
    print_ratios(
        "OpenSlide", [_reading_ratio(*item) for item in slides.items() if item[1].exists()]
    )


@dataclass(frozen=True)
class _OnDisk(Mapping[str, NDArray[Any]]):
    """A part's arrays, kept as the flows keep them."""

    folder: Path

    def __getitem__(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = np.load(self.folder / f"{name}.npy", mmap_mode="r")
        return array

    def __iter__(self) -> Iterator[str]:
        return (path.stem for path in self.folder.iterdir())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _measure(extractor: Extractor, inputs: Inputs, cache: str, part: Part) -> Features:
    features = extractor.measure(inputs, part)
    stored = tuple(_OnDisk(Path(mkdtemp(dir=cache))) for _ in features.arrays)
    for arrays, place in zip(features.arrays, stored, strict=True):
        for name, array in arrays.items():
            np.save(place.folder / name, array)
    return replace(features, arrays=stored)


def _run(extractor: Extractor, path: Path, pool: ProcessPoolExecutor | None = None) -> Features:
    """From the plan to the finished files."""
    inputs = Inputs({"image": path})
    with TemporaryDirectory(dir=path.parent) as cache:
        measure = partial(_measure, extractor, inputs, cache)
        features = extractor.combine(
            list((pool.map if pool else map)(measure, extractor.plan(inputs)))
        )
        if isinstance(extractor, Tiler):
            write_tiles(extractor, inputs, features, Path(cache, "tiles.h5"))
            extractor.draw(inputs, features)
    return features


def _wall_seconds(extractor: Extractor, path: Path, count: int) -> float:
    inputs = Inputs({"image": path})
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        # A cluster's workers are running, with their imports done, before a slide comes.
        list(pool.map(partial(extractor.measure, inputs), extractor.plan(inputs)[: 2 * count]))
        start = time.perf_counter()
        _run(extractor, path, pool)
        return time.perf_counter() - start


def workers(folder: Path) -> None:
    ratios = []
    for what, extractor, fields in (("tile", Tiler(), 24), ("measure", Cytomorphometry(), 9)):
        path = folder / f"{what}.svs"
        write_slide(path, fields * 1024, np.ones((fields, fields), bool))
        one, two = (_wall_seconds(extractor, path, count) for count in (1, 2))
        ratios.append(Ratio(f"{what} {fields * 1024:,} px, on two workers", "s", one, two, 1.7))
    print_ratios("one worker", ratios)


def _tile_and_measure(path: Path, nuclei: int) -> None:
    _run(Tiler(), path)
    print(f"{_run(Cytomorphometry(), path).values['n_nuclei']:,.0f} nuclei found of {nuclei:,}")


def memory(folder: Path) -> None:
    for side_px in (12_500, 50_000):
        path, layout = folder / f"{side_px}.svs", smear_layout(side_px)
        write_slide(path, side_px, layout)
        peak = peak_megabytes(_tile_and_measure, path, layout.sum() * NUCLEI_PER_FIELD)
        print(f"{side_px:,} px a side, every step in one process: {peak:,.0f} MB of 1,500")


def main() -> None:
    benchmarks = {run.__name__: run for run in (reading, workers, memory)}
    for name in sys.argv[1:] or benchmarks:
        with TemporaryDirectory() as folder:
            benchmarks[name](Path(folder))


if __name__ == "__main__":
    main()
