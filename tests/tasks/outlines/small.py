"""A small outliner of synthetic scans, trained once in a process."""

import tempfile
from functools import cache
from pathlib import Path

from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.core.outline import BOX, NoduleOutlineOptions
from thyroflow.tasks.synthetic.ultrasound import generate
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

OPTIONS = NoduleOutlineOptions(learn=True, backbone="small", epochs=12)


def examples(count, seed):
    with tempfile.TemporaryDirectory() as name:
        rows = generate(Path(name), count, seed).to_dict("records")
        return [
            UltrasoundRadiomics().outline_example(
                Inputs({"image": Path(name, row["image"])}, {n: row[n] for n in BOX}), OPTIONS
            )
            for row in rows
        ]


@cache
def small_outliner():
    found = examples(80, 40)
    return UltrasoundRadiomics().learn_outliner(found, range(80), OPTIONS, SerialExecutor())
