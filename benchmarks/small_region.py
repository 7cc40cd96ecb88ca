"""A synthetic CT region of 25×25×15 beside Pictologics: `python -m benchmarks.small_region PYTHON`.

PYTHON is one of 3.12 or later that has Pictologics. The two take turns on one thread each, warm,
from the same files, on the images that both can make: the original and its eight wavelet bands.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measure import Ratio, cpu_seconds, print_ratios
from benchmarks.radiomics import synthetic
from thyroflow.tasks.radiomics import extract_features

_TURNS = 40
_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def main(python: str) -> None:
    variables = os.environ | _ONE_THREAD | {"PICTOLOGICS_DISABLE_WARMUP": "1"}
    with TemporaryDirectory() as folder, threadpool_limits(1):
        files = synthetic(Path(folder), np.ones((15, 25, 25), bool))
        command = [python, "-I", Path(__file__).with_name("pictologics_peer.py"), *files]
        ours = partial(extract_features, *files, resample_mm=(0, 0, 0))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=variables, text=True, **pipes) as peer:

            def compare(*filters: str) -> Ratio:
                own, theirs, measure = [], [], partial(ours, filters=filters)
                for _ in range(_TURNS):
                    own.append(cpu_seconds(measure, 1))
                    for _ in range(2):
                        print(*filters, file=peer.stdin, flush=True)
                        seconds, count = peer.stdout.readline().split()
                    theirs.append(float(seconds))
                what = f"{' and '.join(filters)}: {count} features against our {len(measure())}"
                return Ratio(what, "CPU ms", 1000 * median(theirs), 1000 * median(own), 1)

            print_ratios("Pictologics", [compare("original"), compare("original", "wavelet")])
        print(f"\nAll 15 images take thyroflow {1000 * cpu_seconds(ours, _TURNS):.1f} ms.")


if __name__ == "__main__":
    main(sys.argv[1])
