"""Ultrasound extraction beside PyRadiomics, and the cost of `consensus-svm`.

    python -m benchmarks.ultrasound [--cases N] [--workers]

PyRadiomics gets the same nodules and computes its 2D shape features and the 93 on the picture and
its four wavelet bands: 474 values against thyroflow's thousand. Both read the picture from disk.
"""

import argparse
import logging
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.measure import DATA, Ratio, cpu_seconds, print_ratios
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.learners.consensus import ConsensusSvm
from thyroflow.tasks.ultrasound.extractor import BOX, UltrasoundRadiomics
from thyroflow.tasks.ultrasound.outline import from_box, from_mask


def cases(table: str, count: int) -> list[Inputs]:
    path = DATA / table
    rows = pd.read_csv(path).sample(count, random_state=0).to_dict("records")
    return [
        Inputs(
            {name: path.parent / row[name] for name in ("image", "mask") if name in row},
            {name: row[name] for name in BOX if name in row},
        )
        for row in rows
    ]


def extraction(what: str, inputs: Sequence[Inputs]) -> Ratio:
    import SimpleITK
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    ours = UltrasoundRadiomics(scale="pixels")
    peer = RadiomicsFeatureExtractor(force2D=True, binWidth=ours.bin_width, additionalInfo=False)
    peer.enableImageTypeByName("Wavelet")
    peer.enableFeatureClassByName("shape", enabled=False)
    peer.enableFeatureClassByName("shape2D")

    def mask_of(case: Inputs) -> Any:
        if "mask" in case.files:
            nodule = from_mask(np.asarray(Image.open(case.files["mask"])) > 0, "")
        else:
            box = tuple(case.numbers[name] for name in BOX)
            nodule = from_box(box, read_scan(case.files["image"]).shape)
        return SimpleITK.GetImageFromArray(nodule.mask.astype(np.uint8))

    def by_peer(case: Inputs, mask: Any) -> None:
        grey = np.asarray(Image.open(case.files["image"]).convert("L"))
        peer.execute(SimpleITK.GetImageFromArray(grey), mask)

    ours.extract(inputs[0])
    theirs = own = 0.0
    # Case by case, so that a busy moment of the machine slows both alike.
    for case in inputs:
        theirs += cpu_seconds(partial(by_peer, case, mask_of(case)), repeats=2, warm=False)
        own += cpu_seconds(partial(ours.extract, case), repeats=2, warm=False)
    return Ratio(what, "CPU ms", 1000 * theirs / len(inputs), 1000 * own / len(inputs), target=10)


@dataclass(frozen=True)
class Processes(SerialExecutor):
    """Maps on a pool of processes."""

    workers: int = 1

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], *, gpu: bool = False
    ) -> list[Any]:
        context = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(self.workers, context) as pool:
            return list(pool.map(partial(function, shared), items))


def cohort(patients: int = 300, features: int = 614) -> Labelled:
    """As in the source study, about 400 features differ by outcome, and they are correlated."""
    rng = np.random.default_rng(0)
    outcome = np.arange(patients) % 2 == 0
    factors = rng.normal(size=(patients, 20)) + 0.6 * outcome[:, None] * (np.arange(20) < 13)
    x = factors[:, np.arange(features) % 20] + rng.normal(size=(patients, features))
    table = pd.DataFrame(x).add_prefix("echo_")
    return Labelled(Dataset(table, features=tuple(table)), outcome, np.arange(patients))


def learning(compare_workers: bool) -> None:
    training, learner = cohort(), ConsensusSvm()
    seconds = cpu_seconds(lambda: learner.fit(training, SerialExecutor()), repeats=1)
    print(f"\nconsensus-svm on 300 cases by 614 features: {seconds:.1f} CPU-s (target: under 60)")
    if not compare_workers:
        return
    risks = []
    for workers in (1, 2):
        start = time.perf_counter()
        fit = learner.fit(training, Processes(workers=workers))
        print(f"{workers} worker(s): {time.perf_counter() - start:.1f} s of wall time")
        risks.append([fit.model.predict(training.data).risk, fit.out_of_fold.risk])
    print(f"The same risks with one worker and with two: {np.array_equal(*risks)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=40, help="nodules from each data set")
    parser.add_argument("--workers", action="store_true", help="compare one worker with two")
    arguments = parser.parse_args()
    count = arguments.cases
    with threadpool_limits(1):
        boxes = extraction("TN5000, boxes", cases("ultrasound-tn5000/development.csv", count))
        masks = extraction("DDTI, masks", cases("ultrasound-ddti/cases.csv", count))
        print_ratios("PyRadiomics", [boxes, masks])
        learning(arguments.workers)


if __name__ == "__main__":
    main()
