"""The public data sets as extracted cases, and inputs made from them that deserve no risk."""

import hashlib
import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK
from PIL import Image

from benchmarks.measure import DATA
from thyroflow.registry.files import fetch_files, locate_files
from thyroflow.registry.identity import Identity, link
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.scoring.coverage import reject_mostly_empty
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.tables.cases import read_cases
from thyroflow.tasks.ultrasound.extractor import BOX

HERLEV = (
    'outcome = "abnormal"\ncolumns = {patient_id = "field_id"}\n[features]\num_per_px = 0.201\n'
)
PIXELS = '\n[features]\nscale = "pixels"'
QUICK = "\n[model]\nbootstraps = 1"
"""Applicability does not depend on which features the learner keeps."""
STUDIES = {
    "xi2022": (
        "clinical",
        "clinical-xi2022/thyroid_clean.csv",
        'outcome = "mal"\ncovariates = ["*"]\ncolumns = {patient_id = "id"}\n'
        'categorical = ["site", "echo_strength", "composition"]',
    ),
    "duke": (
        "clinical",
        "clinical-duke/nodules.csv",
        'outcome = "Cancer"\ncolumns = {patient_id = "Patient", case_id = "ID"}\ncovariates = ['
        '"Age", "Length", "Width", "Thickness", "Composition", "Echogenicity", "Shape", "MargA"]',
    ),
    "tn5000": (
        "ultrasound-radiomics",
        "ultrasound-tn5000/development.csv",
        f'outcome = "malignant"\none_case_per_patient = true{PIXELS}{QUICK}',
    ),
    "ddti": (
        "ultrasound-radiomics",
        "ultrasound-ddti/cases.csv",
        f'outcome = "suspicious"{PIXELS}{QUICK}',
    ),
    "lidc": ("ct-nomogram", "ct-lidc/cases.csv", 'outcome = "malignant"'),
    "herlev": ("cytomorphometry", "cytology-herlev/cases.csv", f"{HERLEV}min_nuclei = 1"),
    "herlev-cnn": (
        "cytology-cnn",
        "cytology-herlev/cases.csv",
        f"{HERLEV}working_um_per_px = 0.201\npatch_px = 128\nstride_px = 96\nmin_patches = 1\n"
        '[model]\nbackbone = "densenet121"\ntrain_layers = "head"\nhead = "mlp"',
    ),
}
_PHOTOGRAPHS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png"),
    *("grass.png", "gravel.png", "hubble_deep_field.jpg", "moon.png", "retina.jpg", "rocket.jpg"),
)
_SCREEN = 718, 500


@dataclass(frozen=True)
class Bench:
    """One data set's study. What is extracted is kept in `scratch`, for the next run."""

    name: str
    scratch: Path

    @cached_property
    def folder(self) -> Path:
        (self.scratch / self.name).mkdir(parents=True, exist_ok=True)
        return self.scratch / self.name

    @cached_property
    def study(self):
        method, table, rest = STUDIES[self.name]
        text = f'name = "public"\nmethod = "{method}"\n[cohort]\n'
        (self.folder / "study.toml").write_text(
            f"{text}table = {json.dumps(str(DATA / table))}\n{rest}"
        )
        return load_study(self.folder / "study.toml")

    @cached_property
    def cohort(self):
        return read_cohort(self.study)

    @cached_property
    def extractor(self):
        filled = pd.Series([name for case in self.cohort.cases for name in case.files])
        return self.study.extractor.settled(filled.value_counts().to_dict())

    @cached_property
    def cases(self) -> list[Case]:
        """Those of the cohort that can be trained on."""
        cases = self._extracted("cohort", lambda: self.cohort.cases)
        cases = reject_mostly_empty(cases, self.cohort.schema.covariates)
        return [case for case in cases if not case.problem and case.outcome is not None]

    def read(self, name: str, table: Callable[[Path], pd.DataFrame | Path]) -> list[Case]:
        """The cases of another table. `table` may write its files into the folder that it gets."""

        def rows() -> Sequence[Case]:
            (self.folder / name).mkdir(exist_ok=True)
            source = table(self.folder / name)
            if isinstance(source, pd.DataFrame):
                source = source.assign(patient_id=source.index.astype(str))
            schema = self.cohort.schema.model_copy(update={"columns": {}})
            return read_cases(source, schema, self.extractor, outcome=False)

        return self._extracted(name, rows)

    def split(self, seed: int = 0) -> tuple[list[Case], list[Case]]:
        """Three quarters of the patients, and the rest."""
        patients = np.array(link([Identity.of(case) for case in self.cases]))
        held = np.random.default_rng(seed).permutation(patients.max() + 1)[patients] % 4 == 0
        return [self.cases[i] for i in np.flatnonzero(~held)], [
            self.cases[i] for i in np.flatnonzero(held)
        ]

    def fit(self, cases: Sequence[Case]) -> Scorer:
        patients, schema = link([Identity.of(case) for case in cases]), self.cohort.schema
        fitted = fit_scorer(
            self.study, self.extractor, schema, cases, patients, 0, SerialExecutor()
        )
        return fitted.scorer

    def _extracted(self, name: str, rows: Callable[[], Sequence[Case]]) -> list[Case]:
        kept = self.folder / f"{name}.pickle"
        if not self.extractor.columns():
            return list(rows())
        if not kept.exists():
            kept.write_bytes(pickle.dumps([self._extract(case) for case in rows()]))
        return pickle.loads(kept.read_bytes())

    def _extract(self, case: Case) -> Case:
        if case.problem:
            return case
        try:
            inputs = fetch_files(locate_files(self.extractor, case))
            features = self.extractor.extract(inputs)
        except CaseError as error:
            return case.rejected(str(error), error.code)
        image = hashlib.sha256(inputs.files["image"].read_bytes()).hexdigest()
        return replace(case, features=features, images=(image,))


def other_pictures(seed: int) -> Iterator[tuple[str, Image.Image]]:
    """Thirty of each kind, none of them ultrasound, at the size of an ultrasound screen."""
    rng = np.random.default_rng(seed)

    def part(path: Path) -> Image.Image:
        picture = Image.open(path).convert("RGB")
        left, top, right, bottom = rng.uniform(0, 0.2, 4) * np.tile(picture.size, 2)
        return picture.resize(
            _SCREEN, box=(left, top, picture.width - right, picture.height - bottom)
        )

    def one_of(pattern: str) -> Image.Image:
        return part(rng.choice(sorted(DATA.glob(pattern))))

    def slice_of(volume: np.ndarray, low: float, high: float) -> Image.Image:
        plane = volume[rng.integers(len(volume) // 4, 3 * len(volume) // 4)]
        return _grey(255 * (plane - low) / (high - low)).resize(_SCREEN)

    lung, brain = (
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).astype(float)
        for name in ("lung1", "brain1")
        for path in [DATA / f"radiomics-reference/pyradiomics/{name}_image.nrrd"]
    )
    pictures = Path(str(files("skimage.data")))
    screens = Path(__file__).parents[1] / "docs/report.png", pictures / "page.png"
    for number in range(30):
        yield "flat grey", _grey(np.full(_SCREEN[::-1], rng.integers(20, 236)))
        yield "noise", _grey(rng.normal(rng.uniform(60, 160), rng.uniform(5, 60), _SCREEN[::-1]))
        yield "CT", slice_of(lung, *((-160, 240), (-1350, 150))[number % 2])
        yield "MR", slice_of(brain, 0, np.percentile(brain, 99.5))
        smear = one_of(("cytology-herlev/images/*", "cytology-thyroid-fna/*")[number % 2])
        yield "smear", smear
        yield "smear in grey", smear.convert("L")
        yield "histology in grey", one_of("nuclei-monuseg/images/*").convert("L")
        yield "screenshot", part(screens[number % 3 == 2])
        yield "photograph in grey", part(pictures / rng.choice(_PHOTOGRAPHS)).convert("L")


def as_ultrasound(seed: int, folder: Path) -> pd.DataFrame:
    """The other pictures, each with a box of TN5000's. A case's ID begins with its kind."""
    boxes = pd.read_csv(DATA / "ultrasound-tn5000/development.csv").query(
        "xmax < 718 and ymax < 500"
    )
    table = _saved(other_pictures(seed), folder)
    drawn = boxes[list(BOX)].sample(len(table), random_state=seed)
    return table.join(drawn.reset_index(drop=True))


def as_smears(seed: int, folder: Path) -> pd.DataFrame:
    """A third of the other pictures that are no smears, and ultrasound, at half their width."""
    pictures = [pair for pair in other_pictures(seed) if "smear" not in pair[0]][:70]
    scans = sorted(DATA.glob("ultrasound-tn5000/images/*"))[seed::170][:10]
    pictures += [("ultrasound", Image.open(path)) for path in scans]
    return _saved(((kind, picture.reduce(2)) for kind, picture in pictures), folder)


MISPLACED: dict[str, Callable[..., tuple[float, ...]]] = {
    "a box round the whole frame": lambda box, size: (0, 0, *size),
    "a box beside the nodule": lambda box, size: (
        box + np.array([1, 0, 1, 0]) * (box[2] - box[0]) * np.sign(size[0] - box[0] - box[2])
    ),
}


def misplaced(
    cases: Sequence[Case], move: Callable[..., tuple[float, ...]], _: Path
) -> pd.DataFrame:
    images = [case.files["image"] for case in cases]
    boxes = [
        move(np.array([case.numbers[name] for name in BOX]), Image.open(image).size)
        for case, image in zip(cases, images, strict=True)
    ]
    return pd.DataFrame(boxes, columns=list(BOX)).assign(image=images)


def rescaled(cases: Sequence[Case], factor: float, _: Path) -> pd.DataFrame:
    """Smears whose table gives the wrong scale."""
    return pd.DataFrame({"image": [c.files["image"] for c in cases], "um_per_px": 0.201 * factor})


CT_FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "HU + 1,024": lambda hu: hu + 1024,
    "8-bit lung window": lambda hu: np.rint(255 * ((hu + 1350) / 1500).clip(0, 1)),
    "8-bit soft-tissue window": lambda hu: np.rint(255 * ((hu + 160) / 400).clip(0, 1)),
    "scaled to 0..1": lambda hu: (hu - hu.min()) / np.ptp(hu),
    "air": lambda hu: np.random.default_rng(0).normal(-1000, 15, hu.shape).round(),
}


def spoilt_ct(cases: Sequence[Case], fault: str, folder: Path) -> pd.DataFrame:
    paths = [folder / f"{number}.nii" for number in range(len(cases))]
    for case, path in zip(cases, paths, strict=True):
        scan = SimpleITK.ReadImage(case.files["image"])
        voxels = CT_FAULTS[fault](SimpleITK.GetArrayFromImage(scan).astype(float))
        spoilt = SimpleITK.GetImageFromArray(voxels.astype(np.float32))
        spoilt.CopyInformation(scan)
        SimpleITK.WriteImage(spoilt, path)
    return pd.DataFrame({"image": map(str, paths), "mask": [case.files["mask"] for case in cases]})


def _grey(values: np.ndarray) -> Image.Image:
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def _saved(pictures: Iterator[tuple[str, Image.Image]], folder: Path) -> pd.DataFrame:
    rows = []
    for number, (kind, picture) in enumerate(pictures):
        picture.save(folder / f"{number}.jpg", quality=92)
        rows.append((f"{kind}/{number}", str(folder / f"{number}.jpg")))
    return pd.DataFrame(rows, columns=["case_id", "image"])
