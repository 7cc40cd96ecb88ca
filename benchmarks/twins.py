"""How often copies are found under new IDs, and how often distinct patients are joined.

python -m benchmarks.twins [rows] [pictures] [speed]

The copies of a picture are the four of `COPIES`. Pictures count as distinct unless their files
are identical, so whatever a data set repeats by itself counts against the result.
"""

import hashlib
import io
import sys
import tempfile
import time
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from tests.conftest import DATA
from thyroflow.registry.identity import Identity, link, linked_to
from thyroflow.tasks.synthetic import clinical
from thyroflow.tasks.twins.pictures import SIDE, read_pixels, sketch

COPIES = (
    ("BMP", 1, Image.Resampling.NEAREST, 100),
    ("JPEG", 1, Image.Resampling.NEAREST, 50),
    ("JPEG", 0.5, Image.Resampling.BILINEAR, 75),
    ("JPEG", 1.3, Image.Resampling.BICUBIC, 85),
)
"""Format, scale, resampling and quality."""


def identities(table: pd.DataFrame, patient: str, prefix: str = "") -> list[Identity]:
    rows = table.drop(columns=patient).astype(object).fillna("").map(str).to_dict("records")
    names = [f"{prefix}{name}" for name in table[patient]]
    return [Identity(name, (), row) for name, row in zip(names, rows, strict=True)]


def joined_share(cases: list[Identity], sketches: dict[str, bytes] | None = None) -> float:
    """The share of patients who count as one with another."""
    numbers = dict(zip((case.patient_id for case in cases), link(cases, sketches), strict=True))
    sizes = Counter(numbers.values())
    return float(np.mean([sizes[number] > 1 for number in numbers.values()]))


def row_rates(table: pd.DataFrame, patient: str) -> dict[str, float]:
    own, rng = identities(table, patient), np.random.default_rng(0)
    copies = identities(table, patient, "copy of ")
    few = [copies[at] for at in rng.choice(len(copies), 10, replace=False)]
    edited = table.astype(object)
    for row in range(len(edited)):
        edited.iloc[row, rng.choice(np.flatnonzero(table.columns != patient))] = "edited"
    return {
        "distinct joined": joined_share(own),
        "all copied": np.mean(linked_to(copies, own)),
        "all, a cell edited": np.mean(linked_to(identities(edited, patient, "copy of "), own)),
        "ten copied": np.mean(linked_to(few, own)),
        "same IDs, waived": np.mean(linked_to(own, own, separate_ids=True)),
    }


def tables(data: Path) -> dict[str, tuple[pd.DataFrame, str]]:
    duke = pd.read_csv(data / "clinical-duke" / "nodules.csv").drop(columns=["ID", "Cancer"])
    xi = pd.read_csv(data / "clinical-xi2022" / "thyroid_clean.csv").drop(columns="mal")
    made = clinical.generate(Path(), 800, 0).drop(columns=["case_id", "malignant"])
    return {
        "clinical-duke": (duke, "Patient"),
        "its categories": (duke.drop(columns=["Age", "Length", "Width", "Thickness"]), "Patient"),
        "clinical-xi2022": (xi, "id"),
        "synthetic": (made, "patient_id"),
        "four of its columns": (made.iloc[:, :5], "patient_id"),
    }


def copies_of(pixels: np.ndarray) -> list[np.ndarray]:
    found, image = [], Image.fromarray(pixels)
    for kind, scale, resampling, quality in COPIES:
        size, file = [round(scale * side) for side in image.size], io.BytesIO()
        image.resize(size, resampling).save(file, kind, quality=quality)
        found.append(np.asarray(Image.open(file)))
    return found


def picture_rates(files: list[Path], method: str, every: int = 1) -> dict[str, float]:
    """Copies are made of one picture in `every`."""
    distinct = {hashlib.sha256(file.read_bytes()).hexdigest(): file for file in files}
    sketches, copies = {}, []
    for at, (digest, file) in enumerate(distinct.items()):
        pixels = read_pixels(file, method, None, None)
        sketches[digest] = sketch(pixels)
        if pixels.ndim == 3 and at % every == 0:
            made = {f"{digest} {n}": sketch(copy) for n, copy in enumerate(copies_of(pixels))}
            sketches |= made
            copies.append([Identity(name, (name,)) for name in made])
    own = [Identity(digest, (digest,)) for digest in distinct]
    found = [linked_to(kind, own, sketches) for kind in zip(*copies, strict=True)]
    return {
        "pictures": len(own),
        "distinct joined": joined_share(own, sketches),
        "copies found": np.mean(found) if found else np.nan,
        "of the hardest kind": np.mean(found, axis=1).min() if found else np.nan,
    }


def pictures(folder: Path) -> dict[str, tuple[list[Path], str]]:
    public = {
        "ultrasound-tn5000": "ultrasound-radiomics",
        "ultrasound-ddti": "ultrasound-radiomics",
        "cytology-herlev": "cytology-cnn",
        "ct-lidc": "ct-nomogram",
    }
    found = {name: (sorted((DATA / name / "images").iterdir()), m) for name, m in public.items()}
    made = {"ultrasound": "ultrasound-radiomics", "ct": "ct-nomogram", "smears": "cytomorphometry"}
    for name, method in (made | {"clusters": "cytology-cnn"}).items():
        table = import_module(f"thyroflow.tasks.synthetic.{name}").generate(folder / name, 100, 0)
        column = next(column for column in table if column.endswith("image"))
        found[f"synthetic {name}"] = [folder / name / path for path in table[column]], method
    return found


def seconds(patients: int) -> dict[str, float]:
    table = clinical.generate(Path(), patients, 0).drop(columns=["case_id", "malignant"])
    rng, names = np.random.default_rng(0), list(map(str, range(patients)))
    sketches = {name: rng.bytes(SIDE**2) for name in names}
    found = {}
    for kind, cases in (
        ("rows", identities(table, "patient_id")),
        ("pictures", [Identity(name, (name,)) for name in names]),
    ):
        start = time.process_time()
        found[f"{kind} joined"] = joined_share(cases, sketches)
        found[f"{kind}, CPU s"] = time.process_time() - start
    return found


def show(rates: dict[object, dict[str, float]]) -> None:
    print(pd.DataFrame(rates).T.round(4).to_string(), end="\n\n")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["rows", "pictures", "speed"]
    if "rows" in parts:
        show({name: row_rates(*table) for name, table in tables(DATA).items()})
    if "pictures" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            show({name: picture_rates(*each) for name, each in pictures(Path(scratch)).items()})
    if "speed" in parts:
        show({patients: seconds(patients) for patients in (1000, 20_000)})
