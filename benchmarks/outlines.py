"""The outliner and the encoder on TN5000 and DDTI.

    python -m benchmarks.outlines FOLDER [rules] [encoder] [external] [ddti] [speed]

FOLDER keeps the networks, the features and the model, so each is made once. With no step named it
runs all, in about 50 minutes. `rules` and `encoder` use development.csv alone, and are the
steps to choose by. `external` is for reporting.
"""

import argparse
import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from benchmarks.measure import DATA, cpu_seconds
from thyroflow.flows.orchestration.executor import CachedCheckpoints, DaskExecutor
from thyroflow.infra.home import Home
from thyroflow.infra.services import running
from thyroflow.registry.pyfunc import TableScorer
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Extractor, Features, Inputs
from thyroflow.tasks.core.outline import BOX, Box, NoduleOutlineOptions, overlap
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval
from thyroflow.tasks.evaluation.automatic_outlines import HIT
from thyroflow.tasks.images.ultrasound_files import read_scan
from thyroflow.tasks.images.ultrasound_masks import read_mask
from thyroflow.tasks.outlines.learning import inner_rows
from thyroflow.tasks.outlines.objective import with_marks_of
from thyroflow.tasks.outlines.outliner import probabilities
from thyroflow.tasks.outlines.spec import VIEW_SHAPES
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.ultrasound.candidates import SUPPORT, Detection
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics
from thyroflow.tasks.ultrasound.outline import filled, from_box, from_mask
from thyroflow.tasks.ultrasound.view import View

TN5000 = DATA / "ultrasound-tn5000"
STUDY = """name = "tn5000"
method = "ultrasound-radiomics"
[cohort]
table = "{table}"
outcome = "malignant"
one_case_per_patient = true
[features]
scale = "pixels"
encoder = "facebook/dinov2-small"
"""


def read(path: Path) -> pd.DataFrame:
    """With each row's `inputs`. Without patient IDs, rows that share a picture are one patient."""
    rows = pd.read_csv(path, dtype={"case_id": str})
    rows["inputs"] = [
        Inputs(
            {name: path.parent / row[name] for name in ("image", "mask") if name in row},
            {name: float(row[name]) for name in BOX if name in row},
        )
        for row in rows.to_dict("records")
    ]
    rows["image"] = [str(each.files["image"]) for each in rows.inputs]
    rows["digest"] = [hashlib.sha256(Path(each).read_bytes()).digest() for each in rows.image]
    rows["patient"] = pd.factorize(rows.get("patient_id", rows.digest))[0]
    return rows


def outliner(rows: pd.DataFrame, path: Path) -> StoredNetwork:
    """Trained on these rows by two workers, unless `path` has it. One that was stopped goes on."""
    if not path.exists():
        (home := path.parent / "home").mkdir(0o700, exist_ok=True)
        (home / "settings.toml").write_text("workers = 2")
        extractor, start = UltrasoundRadiomics(scale="pixels"), time.monotonic()
        options = NoduleOutlineOptions(learn=True)
        examples = [extractor.outline_example(each, options) for each in rows.inputs]
        with running(opened := Home.open(home), {"dask"}, print) as services:
            checkpoints = CachedCheckpoints(opened.cache, path.stem)
            executor = DaskExecutor(services.cluster(), checkpoints, partial(print, flush=True))
            learnt = extractor.learn_outliner(examples, list(rows.patient), options, executor)
        path.write_bytes(learnt.content)
        print(f"Trained on {len(rows):,} in {(time.monotonic() - start) / 60:.1f} minutes.")
    return StoredNetwork.from_bytes(path.read_bytes())


def misplaced(box: Box, view: View) -> Iterator[tuple[str, Box]]:
    """Beside the nodule on its roomier side, on the skin above it, and round the whole frame."""
    (xmin, ymin, xmax, ymax), (height, width) = box, view.scan.shape
    side, skin = xmax - xmin, view.field_window((1, 1))[1]
    left, right = (max(0, xmin - side), xmin) if xmin > width - xmax else (xmax, xmax + side)
    yield "beside", (left, ymin, min(right, width), ymax)
    yield "skin", (xmin, skin, xmax, skin + min(ymax - ymin, height / 10))
    yield "frame", (0, 0, width, height)


def detect(network: StoredNetwork, rows: pd.DataFrame) -> pd.DataFrame:
    """What the outliner makes of each picture, of its box, and of boxes in wrong places."""
    found = []
    for row in rows.itertuples():
        view, box = View(read_scan(Path(row.image))), tuple(row.inputs.numbers.values())
        detection, shape = Detection.of(network, view), view.scan.shape
        own = {"overlap": 0.0, "doubt": ReasonCode.NO_NODULE, "callipers": view.is_marked(box)}
        if detection.candidates:
            chosen = detection.choose()
            own |= {"overlap": overlap(box, chosen.box), "doubt": chosen.doubt or ""}
        for name, moved in (("right", box), *misplaced(box, view)):
            if name == "right" or (overlap(box, moved) < HIT and moved[2] - moved[0] > 10):
                own[name] = detection.support(from_box(moved, shape).mask) < SUPPORT
        found.append(own)
    return pd.DataFrame(found, index=rows.index)


def print_detection(found: pd.DataFrame) -> None:
    groups = {"all": found, "callipers": found[found.callipers], "none": found[~found.callipers]}
    for name, own in groups.items():
        sure = own[own.doubt == ""]
        print(
            f"{name}: {len(own)} pictures, {(own.overlap >= HIT).mean():.1%} overlap by half "
            f"(median {own.overlap.median():.2f}, missed {(own.overlap == 0).mean():.1%}); "
            f"{len(sure) / len(own):.1%} sure, of which {(sure.overlap >= HIT).mean():.1%} overlap"
        )
    print("Doubts:", {str(code): n for code, n in found.doubt.value_counts().items() if code})
    for name in ("right", "beside", "skin", "frame"):
        doubted = found[name].dropna()
        print(f"Boxes doubted, {name}: {doubted.mean():.1%} of {len(doubted)}")


def print_without_help(network: StoredNetwork, rows: pd.DataFrame) -> None:
    """With callipers painted out in both planes, or copied onto a picture that has none."""
    helpless, decoyed, marked = [], [], None
    for row in rows.itertuples():
        view, box = View(read_scan(Path(row.image))), tuple(row.inputs.numbers.values())
        window = view.field_window(shape := VIEW_SHAPES["resnet18"])
        planes = view.both_ways(window, shape)
        if view.is_marked(box):
            marked, planes[1], found = planes.copy(), planes[0], helpless
        elif marked is not None:
            planes[1], found = with_marks_of(marked, planes[1]), decoyed
        else:
            continue
        seen = Detection(view, window, probabilities(network, planes))
        chosen = seen.choose() if seen.candidates else None
        found.append((overlap(box, chosen.box), not chosen.doubt) if chosen else (0, False))
    for what, found in (("Callipers painted out", helpless), ("False callipers", decoyed)):
        overlaps, sure = np.transpose(found)
        print(
            f"{what}: {np.mean(overlaps >= HIT):.1%} of {len(found)} overlap by half; "
            f"{sure.mean():.1%} sure, {np.sum(sure * (overlaps == 0)):.0f} of them elsewhere"
        )


def measured(extractor: Extractor, cases: Sequence[Case]) -> list[Case]:
    def measure(case: Case) -> Case:
        inputs = Inputs({name: Path(path) for name, path in case.files.items()}, case.numbers)
        try:
            return replace(case, features=extractor.extract(inputs))
        except CaseError as error:
            return case.rejected(str(error), error.code)

    return list(map(measure, cases))


@dataclass
class Steps:
    folder: Path

    @cached_property
    def development(self) -> pd.DataFrame:
        return read(TN5000 / "development.csv")

    @cached_property
    def outliner(self) -> StoredNetwork:
        return outliner(self.development, self.folder / "tn5000.safetensors")

    @property
    def scorer(self) -> Scorer:
        if not (self.folder / "scorer").exists():
            self.encoder()
        stored = Scorer.load(self.folder / "scorer")
        return replace(stored, networks={**stored.networks, "outliner": self.outliner})

    def rules(self) -> None:
        """On the tenth of development.csv that the outliner did not learn from."""
        rows = self.development
        inner = rows.iloc[inner_rows(list(rows.patient))]
        print_detection(detect(self.outliner, inner))
        print_without_help(self.outliner, inner)
        slip = detect(self.outliner, rows[rows.case_id == "002589"]).right.item()
        print(f"The misplaced box of 002589, which it was trained on, is doubted: {slip}")

    def encoder(self) -> None:
        """The out-of-fold AUC of the features, the embedding and both."""
        path, kept = self.folder / "study.toml", self.folder / "features.parquet"
        path.write_text(STUDY.format(table=(TN5000 / "development.csv").as_posix()))
        study = load_study(path)
        cohort, extractor = read_cohort(study), study.extractor.settled({"image": 1})
        if not kept.exists():
            found = measured(extractor, cohort.cases)
            pd.DataFrame([case.features.values for case in found]).to_parquet(kept)
        table = pd.read_parquet(kept).dropna(how="all")
        cases = [
            replace(cohort.cases[row], features=Features(values))
            for row, values in table.to_dict("index").items()
        ]
        patients = self.development.patient[table.index].tolist()
        fitted = fit_scorer(study, extractor, cohort.schema, cases, patients, 0, SerialExecutor())
        if not (self.folder / "scorer").exists():
            fitted.scorer.save(self.folder / "scorer")
        print(f"Out of fold on {len(cases):,} cases, as the mean of the folds:")
        for name, aucs in fitted.fit.findings.details.aucs.items():
            print(f"{name}: {aucs.mean():.4f}", aucs.ravel().round(3))

    def external(self) -> None:
        """Also without the 23 pictures that are copies of development ones."""
        rows, scorer = read(TN5000 / "external.csv"), TableScorer(self.scorer)
        found = detect(self.outliner, rows)
        drawn = scorer.predict(rows[["case_id", "image", *BOX]])
        automatic = scorer.predict(rows[["case_id", "image"]])
        outcome, patients = rows.malignant.to_numpy() == 1, rows.patient.to_numpy()
        new = ~rows.digest.isin(self.development.digest).to_numpy()
        for name, own in (("All", np.ones(len(rows), bool)), ("Without copies", new)):
            print(f"\n{name}")
            print_detection(found[own])
            for way, scores in (("drawn", drawn), ("automatic", automatic)):
                served = own & scores.risk.notna().to_numpy()
                auc = auc_interval(outcome[served], scores.risk[served].values, patients[served])
                why = scores.reason_code[own].value_counts().to_dict()
                print(f"{way}: {served.sum() / own.sum():.1%} get a risk, AUC {auc:.3f}; {why}")
            both = own & (drawn.risk.notna() & automatic.risk.notna()).to_numpy()
            risks = automatic.risk[both].values, drawn.risk[both].values
            change = auc_difference(outcome[both], *risks, patients[both])
            print(f"Automatic less drawn, on the {both.sum()} with both: {change:.3f}")
        print_without_help(self.outliner, rows[new])

    def ddti(self) -> None:
        """Dice on a quarter of DDTI's patients, of an outliner learnt on the rest and TN5000's."""
        rows = read(DATA / "ultrasound-ddti/cases.csv")
        held_out = rows.patient % 4 == 0
        own = outliner(rows[~held_out], self.folder / "ddti.safetensors")
        for name, network in (("DDTI", own), ("TN5000", self.outliner)):
            found = pd.DataFrame(_against_mask(network, each) for each in rows.inputs[held_out])
            single = (rows.n_outlines[held_out] == 1).to_numpy()
            for kind, some in (("one outline", found[single]), ("several", found[~single])):
                sure = some[some.sure]
                print(
                    f"Learnt on {name}, {len(some)} pictures with {kind}: Dice "
                    f"{some.dice.mean():.2f} (median {some.dice.median():.2f}); {len(sure)} get an "
                    f"outline, with Dice {sure.dice.mean():.2f}; {some.doubted.sum()} masks doubted"
                )

    def speed(self) -> None:
        """One picture at a time, from its file to its row, with both networks loaded."""
        scorer, rows = TableScorer(self.scorer), self.development[["case_id", "image"]]
        scorer.predict(rows[:1])
        seconds = [
            cpu_seconds(lambda at=at: scorer.predict(rows[at : at + 1]), repeats=1, warm=False)
            for at in range(20)
        ]
        print(f"A picture takes {np.mean(seconds):.2f} CPU-s, and at most {max(seconds):.2f}.")


def _against_mask(network: StoredNetwork, inputs: Inputs) -> dict[str, float]:
    """Dice is of all the candidates together, since a split screen has two masks."""
    scan = read_scan(inputs.files["image"])
    drawn, detection = read_mask(inputs.files["mask"], scan), Detection.of(network, View(scan))
    found = np.zeros_like(drawn)
    for candidate in detection.candidates:
        found |= filled(candidate.polygon, scan.shape)
    return {
        "dice": 2 * (found & drawn).sum() / (found.sum() + drawn.sum()),
        "sure": bool(detection.candidates) and not detection.choose().doubt,
        "doubted": bool(detection.judge(from_mask(drawn, ""), confirmed=False).doubt),
    }


def main() -> None:
    names = ["rules", "encoder", "external", "ddti", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="*", help=f"of {', '.join(names)}")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    steps = Steps(arguments.folder)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in arguments.steps or names:
            print(f"\n## {name}", flush=True)
            getattr(steps, name)()


if __name__ == "__main__":
    main()
