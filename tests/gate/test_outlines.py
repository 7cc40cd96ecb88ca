"""A study with an outliner and an encoder, from training to retraining.

Its outliner is trained beforehand on other scans. tests/flows/test_methods.py trains the demo's.
"""

import shutil
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.flows.studies import Files
from tests.tasks.networks.tiny import tiny_encoder
from tests.tasks.outlines.small import OPTIONS, small_outliner
from thyroflow.flows import api
from thyroflow.flows.commands import case as console
from thyroflow.flows.commands.worklist import Selection, worklist
from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps.cohort import assemble_cohort
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.registry.pyfunc import _load_pyfunc
from thyroflow.registry.versions import trained_on
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.core.outline import BOX, overlap
from thyroflow.tasks.scoring.export_file import Label, read_export, write_export
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.synthetic.ultrasound import Phantom, generate, render, with_callipers
from thyroflow.tasks.ultrasound.extractor import UltrasoundRadiomics

pytestmark = pytest.mark.slow

BOXES = list(BOX)
SETTINGS = """[features]
encoder = "encoder"
[outline]
learn = true
backbone = "small"
[model]
bootstraps = 2
[gate]
min_patients = 10
min_auc = 0.5
max_intercept = 1.0
"""


def scans(folder, count, seed):
    table = generate(folder, count, seed)
    table["image"] = [str(folder / each) for each in table.image]
    return table[["case_id", "patient_id", "image", *BOX, "pixel_mm", "malignant"]].copy()


def study(folder, cohort, more=""):
    files = Files.new(folder)
    tiny_encoder(folder / "encoder")
    files.save("cohort.csv", cohort)
    return files.write('outcome = "malignant"', method="ultrasound-radiomics", more=SETTINGS + more)


@pytest.fixture(scope="module")
def taught():
    """The pictures of each training of an outliner."""
    outliner, calls = small_outliner(), []

    def learn(examples, *_):
        calls.append({each["view"].tobytes() for each in examples})
        return outliner

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("thyroflow.tasks.outlines.learning.learn", learn)
        yield calls


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return scans(tmp_path_factory.mktemp("scans"), 160, 0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, cohort, taught, reports):
    undrawn = cohort.astype(dict.fromkeys(BOX, float))
    undrawn.loc[:2, BOXES] = np.nan
    files = study(tmp_path_factory.mktemp("study"), undrawn)
    return files, api.train(files.study, promote=True), reports[-1]


def stored(files, number=1):
    return StudyContext.open(files.study).home.path / "versions" / files.name / str(number)


def awkward(folder, seed):
    """Two nodules, none, a box beside its nodule, and two ordinary pictures without a box."""
    cases = scans(folder, 5, seed).astype(dict.fromkeys(BOX, float)).assign(pixel_mm=0.16)
    left, right = (render(Phantom(7, 6, aside=a, seed=seed), 0.16).grey for a in (-7, 7))
    two = np.where(np.arange(left.shape[1]) < left.shape[1] // 2, left, right)
    for image, grey in zip(cases.image, (two, 0 * left, left), strict=False):
        Image.fromarray(grey).save(image)
    cases[BOXES] = np.nan
    cases.loc[2, BOXES] = 120, 70, 165, 105
    return cases


def test_the_gate_judges_both_ways_and_reports_them(trained):
    _, result, report = trained
    assert (result.verdict, result.automatic.verdict, result.cases.rejected) == ("pass", "pass", 0)
    assert result.counts["without a drawn outline"] == 3
    assert {"features alone", "embedding alone"} <= set(report.evidence.compared)
    tables = {b.header[0]: b.rows for b in report.sections[0].blocks if b.kind == "table"}
    assert [row[0] for row in tables["pictures"]] == ["all", "with callipers", "without"]
    assert all(row[2] > 0.85 for row in tables["pictures"])
    slightly, more = (row[2] for row in tables["larger by"])
    assert 0 < slightly < more


def test_only_training_patients_reach_the_outliner(trained, cohort, taught):
    files, *_ = trained
    with StudyContext.open(files.study).read() as tx:
        known = trained_on(tx, 1)
    views = [
        UltrasoundRadiomics()
        .outline_example(Inputs({"image": row.pop("image")}, row), OPTIONS)["view"]
        .tobytes()
        for row in cohort[["image", *BOX]].assign(image=cohort.image.map(Path)).to_dict("records")
    ]
    assert [view in taught[0] for view in views] == [
        ("patient", each) in known for each in cohort.patient_id
    ]
    assert 100 < len(taught[0]) < 130


def test_a_picture_gets_the_same_outline_and_risk_however_it_is_scored(trained, tmp_path):
    files, *_ = trained
    cases, shown = scans(tmp_path, 12, 1), ["risk", "outline", *BOX, "nodule_width_mm"]
    pictures = cases.drop(columns=BOXES)
    shutil.rmtree(files.folder / "encoder")
    batch = api.score(files.study, pictures).table
    tiny_encoder(files.folder / "encoder")
    assert set(batch.outline) == {"automatic"} and batch.risk.count() >= 10
    pairs = zip(batch[BOXES].to_numpy(), cases[BOXES].to_numpy(), strict=True)
    assert np.nanmedian([overlap(*pair) for pair in pairs]) > 0.7
    width = (batch.xmax - batch.xmin) * cases.pixel_mm
    np.testing.assert_allclose(batch.nodule_width_mm, width, atol=0.051)

    drawn = api.score(files.study, pictures.join(batch[BOXES]).assign(case_id=range(12))).table
    assert set(drawn.outline) == {"drawn"}
    np.testing.assert_allclose(drawn.risk, batch.risk, atol=1e-9)

    label = Label(study="other", version=1, learner="consensus-svm", training_cases=1, settings={})
    write_export(tmp_path / "export", label, Scorer.load(stored(files)), with_rows=True)
    read_export(tmp_path / "export").scorer.save(tmp_path / "data/scorer")
    ungated = _load_pyfunc(str(tmp_path / "data/scorer")).predict(pictures[:2])
    assert list(ungated.reason_code) == ["needs_outline"] * 2 and "outline" not in ungated
    (tmp_path / "data/automatic_outlines").write_text("true")
    loaded = _load_pyfunc(str(tmp_path / "data/scorer"))
    alone = pd.concat([loaded.predict(pictures[at : at + 1]) for at in range(3)], ignore_index=True)
    pd.testing.assert_frame_equal(alone[shown], batch[shown][:3], atol=1e-6)


def test_it_finds_the_nodule_and_not_callipers_beside_it(tmp_path):
    extractor = UltrasoundRadiomics(pixel_mm=0.16).with_networks(outliner=small_outliner())
    real, decoy = (render(Phantom(8, 7, aside=aside), 0.16) for aside in (-5, 7))
    Image.fromarray(np.where(with_callipers(decoy) == 255, 255, real.grey)).save(tmp_path / "a.png")
    outline = extractor.extract(Inputs({"image": tmp_path / "a.png"})).outline
    assert outline.doubt is None
    assert overlap(outline.box, Image.fromarray(real.nodule).getbbox()) > 0.6

    traced = extractor.model_copy(update={"outline": "mask"})
    found = traced.extract(Inputs({"image": tmp_path / "a.png"}))
    cell = "; ".join(f"{x} {y}" for x, y in found.outline.polygon)
    again = traced.extract(Inputs({"image": tmp_path / "a.png"}, texts={"polygon": cell}))
    assert pd.Series(again.values).equals(pd.Series(found.values))


def test_check_lists_a_misplaced_box_first(trained, tmp_path, monkeypatch):
    files, *_ = trained
    monkeypatch.setattr("thyroflow.flows.commands.check.running", MagicMock())
    cases = awkward(tmp_path, 2)[[False, False, True, True, True]][::-1]
    cases.loc[4, "image"] = "missing.png"
    checked = api.check(files.study, files.save("new.csv", cases))
    assert [each.case_id for each in checked.problems] == list(cases.case_id[[2, 4]])
    assert "no nodule where the outline is drawn" in checked.problems[0].reason
    sheet = checked.overlays[0].read_text()
    assert sheet.index(cases.case_id[2]) < sheet.index(cases.case_id[3])


def test_doubts_abstain_and_only_reviewed_outlines_are_scored_or_learnt_from(trained, monkeypatch):
    files, *_ = trained
    cases = awkward(files.folder / "inbox", 3)
    files.save("inbox/night.csv", cases.drop(columns="malignant"))
    first = api.score_inbox(files.study).table
    assert list(first.reason_code[:3]) == ["several_nodules", "no_nodule", "misplaced_outline"]
    assert first[["risk", *BOX]][:3].isna().all().all() and first.risk[3:].notna().all()

    module = import_module("thyroflow.flows.explain")
    monkeypatch.setattr(module, "explain", module.explain.fn)
    for case_id, said in zip(cases.case_id, ("at (", "none", "drawn outline"), strict=False):
        page = api.explain(files.study, case_id).page.read_text()
        assert "data:image/jpeg" in page and said in page and "What pushed" not in page

    context = StudyContext.open(files.study)
    number = {each.case_id: each.id for each in worklist(context, Selection()).cases}
    several, none, _, sure, _ = (number[case_id] for case_id in cases.case_id)
    view = console.view_case(context, sure)
    assert view.automatic and view.box == tuple(first.loc[3, BOXES])
    assert not console.view_case(context, none).has_outline
    assert not console.confirm_outline(context, sure)
    assert console.view_case(context, sure).score.outline == "confirmed"
    assert console.confirm_outline(context, several)
    proposed = console.view_case(context, several)
    assert proposed.score.outline == "rescoring"
    second = api.score_inbox(files.study).table
    assert list(second.case_id) == [cases.case_id[0]]
    assert (second.outline[0], tuple(second.loc[0, BOXES])) == ("drawn", proposed.box)
    assert console.view_case(context, several).score.outline == "confirmed"
    assert api.score_inbox(files.study).table.empty

    api.outcomes(files.study, cases[["case_id", "malignant"]])
    for gone in (False, True):
        extraction = Extraction(context.extractor, Workers(context.home, None))
        cohort = assemble_cohort(context, extraction)
        added = {c.case_id: c for c in cohort.cases if c.case_id in set(cases.case_id)}
        assert set(added) == set(cases.case_id[[0, 3]])
        assert tuple(added[cases.case_id[3]].numbers[name] for name in BOX) == view.box
        assert cohort.counts["scored, with no outline that a person drew or confirmed"] == 3
        assert all(bool(case.features.values) == gone for case in added.values())
        shutil.rmtree(files.folder / "inbox/scans", ignore_errors=True)


def test_shuffled_outcomes_keep_the_outliner_and_fail_both_ways(trained, taught):
    (files, *_), trainings = trained, len(taught)
    cohort = pd.read_csv(files.folder / "cohort.csv")
    shuffled = np.random.default_rng(0).permutation(cohort.malignant)
    files.edit(r"\[gate\]", "[scored]\nexclude_versions = [1]\n[gate]")
    files.save("cohort.csv", cohort.assign(malignant=shuffled)[::-1])
    result = api.train(files.study)
    assert len(taught) == trainings
    assert Scorer.load(stored(files, 2)).extractor.outliner == small_outliner()
    assert result.verdict != "pass" and result.automatic.verdict != "pass"
    assert result.out_of_fold_auc < 0.62


@pytest.mark.long
def test_without_a_hold_out_automatic_outlines_wait_for_other_patients(
    cohort, taught, tmp_path, monkeypatch
):
    files = study(tmp_path, cohort[:120], "[holdout]\nshare = 0\n")
    result = api.train(files.study, promote=True)
    assert (result.promoted, result.automatic.verdict) == (True, "insufficient")
    pictures, others = cohort[:3].drop(columns=BOXES), files.save("others.csv", cohort[120:])
    assert set(api.score(files.study, pictures).table.reason_code) == {"needs_outline"}
    assert api.validate(files.study, others).automatic.verdict == "pass"
    assert set(api.score(files.study, pictures).table.outline) == {"automatic"}

    module = import_module("thyroflow.flows.recalibrate")
    monkeypatch.setattr(module, "recalibrate", module.recalibrate.fn)
    tracked = import_module("thyroflow.flows.train").tracked
    monkeypatch.setattr("thyroflow.flows.steps.adoption.tracked", tracked)
    again = api.recalibrate(files.study, others)
    assert "overlap" in [check.name for check in again.automatic.checks]
    assert Scorer.load(stored(files, 2)).networks == Scorer.load(stored(files)).networks
