"""CT radiomics beside PyRadiomics: `python -m benchmarks.radiomics [EVERY]`.

All 1,409 features on one core, warm, with reading included. EVERY takes each n-th case of
`ct-lidc`; with 1, PyRadiomics needs about ten minutes.
"""

import csv
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK
from threadpoolctl import threadpool_limits

from benchmarks.measure import DATA, Ratio, cpu_seconds, peak_megabytes, print_ratios

Pair = tuple[Path, Path]

LUNG1 = tuple(
    DATA / f"radiomics-reference/pyradiomics/lung1_{kind}.nrrd" for kind in ("image", "label")
)


def ours(cases: list[Pair], spacing_mm: float = 0) -> None:
    from thyroflow.tasks.radiomics import extract_features

    for image, mask in cases:
        extract_features(image, mask, resample_mm=(spacing_mm,) * 3)


def theirs(cases: list[Pair], spacing_mm: float = 0) -> None:
    from benchmarks.oracle import pyradiomics

    extract = pyradiomics(resampledPixelSpacing=[spacing_mm] * 3 if spacing_mm else None)
    for image, mask in cases:
        extract(image, mask)


def speed(what: str, cases: list[Pair], spacing_mm: float, target: float | None = None) -> Ratio:
    per_case = 1000 / len(cases)
    peer = cpu_seconds(partial(theirs, cases, spacing_mm), 1, warm=False)
    own = cpu_seconds(partial(ours, cases, spacing_mm))
    return Ratio(what, "ms", peer * per_case, own * per_case, target)


def synthetic(folder: Path, inside: np.ndarray) -> Pair:
    """Noise of about 25 grey levels, with a margin around the region."""
    mask = np.pad(inside, 4).astype(np.uint8)
    voxels = np.random.default_rng(0).normal(60, 80, mask.shape).astype(np.int16)
    paths = folder / f"{mask.sum()}.nii", folder / f"{mask.sum()}-mask.nii"
    for array, path in zip((voxels, mask), paths, strict=True):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array), path)
    return paths


def ball(voxels: int) -> np.ndarray:
    radius = (voxels * 3 / 4 / np.pi) ** (1 / 3)
    offsets = np.indices((2 * int(radius) + 3,) * 3) - int(radius) - 1
    return (offsets**2).sum(axis=0) <= radius**2


def main(every: int = 20) -> None:
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    folder = DATA / "ct-lidc"
    with (folder / "cases.csv").open() as table:
        lidc = [(folder / row["image"], folder / row["mask"]) for row in csv.DictReader(table)]
    lidc = lidc[::every]
    theirs(lidc[:1])
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        block = synthetic(Path(scratch), np.ones((15, 25, 25), bool))
        ratios = [
            speed(f"ct-lidc, {len(lidc)} cases, per case", lidc, 0, 20),
            speed("the same at 1 mm", lidc, 1),
            speed("lung1, whole volume", [LUNG1], 0, 50),
            speed("synthetic 25×25×15 region", [block], 0),
            Ratio(
                "lung1, peak memory",
                "MB",
                peak_megabytes(theirs, [LUNG1]),
                peak_megabytes(ours, [LUNG1]),
                4,
            ),
        ]
        print_ratios("PyRadiomics", ratios)
        print("\n| voxels in a synthetic ball | ms | times the row above |\n| --- | --- | --- |")
        before = None
        for voxels in (1_000, 10_000, 100_000, 1_000_000):
            seconds = cpu_seconds(partial(ours, [synthetic(Path(scratch), ball(voxels))]), 2)
            growth = f"{seconds / before:.1f}" if before else ""
            print(f"| {voxels:,} | {seconds * 1000:,.1f} | {growth} |")
            before = seconds


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
