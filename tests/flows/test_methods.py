"""One contract for all five methods, on their synthetic cohorts."""

import shutil

import numpy as np
import pandas as pd
import pytest
import SimpleITK
from PIL import Image

from tests.flows.studies import Files, cli, read
from thyroflow.flows import api
from thyroflow.tasks.core.outline import BOX
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.synthetic import demo_of
from thyroflow.tasks.synthetic.study import write_study

QUICK = ("clinical", "ct-nomogram")


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in NAMES],
)
def trained(request, served_home, tmp_path_factory):
    files = Files.new(tmp_path_factory.mktemp(request.param))
    write_study(files.folder, request.param)
    files.edit(f"synthetic-{request.param}", files.name)
    shutil.rmtree(files.folder / "inbox")
    return files, api.train(files.study, promote=True, home=served_home.path)


def fresh(files, folder, seed):
    """Ten new cases, with their files in `folder`, and the column of their first image."""
    study = api.load_study(files.study)
    (files.folder / folder).mkdir(parents=True, exist_ok=True)
    cases = demo_of(study.method).generate(files.folder / folder, 10, seed).head(10)
    images = [column.name for column in study.extractor.columns() if column.kind == "image"]
    return cases.drop(columns="malignant"), next(iter(images), None)


def test_it_passes_the_gate_and_stores_no_pickle(trained, home):
    _, result = trained
    assert (result.verdict, result.promoted, result.cases.rejected) == ("pass", True, 0)
    assert "synthetic" in result.report.read_text()
    stored = [path for path in home.path.glob("mlflow/**/model/**/*") if path.is_file()]
    assert stored
    assert not [path for path in stored if path.read_bytes()[:2] in (b"\x80\x04", b"\x80\x05")]


def test_one_bad_case_in_ten_gives_nine_scores_and_is_taken_up_once_mended(trained, home):
    files, _ = trained
    cases, image = fresh(files, "inbox/night", 2)
    if image:
        bad = files.folder / "inbox/night" / cases[image][3]
        whole = bad.read_bytes()
        bad.write_bytes(whole[:100])
    spoilt = cases if image else cases.astype({"age": object})
    if not image:
        spoilt.loc[3, "age"] = "unknown"
    files.save("inbox/night/cases.csv", spoilt)
    cli("score", files.study)
    scores = files.outbox()
    assert list(scores.case_id) == list(cases.case_id)
    assert list(scores.status) == ["scored"] * 3 + ["rejected"] + ["scored"] * 6
    assert (bad.name if image else "age") in scores.reason[3]
    assert np.isnan(scores.risk[3])

    bad.write_bytes(whole) if image else files.save("inbox/night/cases.csv", cases)
    mended = api.score_inbox(files.study).table
    assert (list(mended.case_id), list(mended.status)) == ([cases.case_id[3]], ["scored"])


def test_a_risk_is_the_same_alone_in_a_batch_and_from_mlflow(trained, home, monkeypatch):
    import mlflow

    files, _ = trained
    cases, _ = fresh(files, "direct", 3)
    monkeypatch.chdir(files.folder / "direct")
    batch = api.score(files.study, cases).table.risk
    # Applicability turns away about one ordinary image in fifty.
    assert batch.between(0, 1).sum() >= 9
    last = batch.last_valid_index()
    alone = api.score(files.study, cases.iloc[[last]]).table.risk[0]
    assert alone == pytest.approx(batch[last], abs=1e-6)
    with api.services():
        loaded = mlflow.pyfunc.load_model(f"models:/{files.name}@champion")
    np.testing.assert_allclose(loaded.predict(cases).risk, batch, atol=1e-6)


def test_the_demos_outliner_has_curves_and_outlines_alike_from_mlflow(trained, home, monkeypatch):
    import mlflow

    files, result = trained
    if not api.load_study(files.study).outline.learn:
        pytest.skip("the method's demo has no outliner")
    assert result.automatic.verdict == "pass"
    assert "each drawn outline is loosened" in result.report.read_text()
    cases = fresh(files, "undrawn", 7)[0].drop(columns=list(BOX))
    monkeypatch.chdir(files.folder / "undrawn")
    scores, shown = api.score(files.study, cases).table, ["risk", "outline", *BOX]
    assert set(scores.outline) == {"automatic"} and scores.risk.count() >= 8
    with api.services():
        loaded = mlflow.pyfunc.load_model(f"models:/{files.name}@champion")
        client = mlflow.MlflowClient()
        run = client.get_model_version(files.name, "1").run_id
        assert len(client.get_metric_history(run, "training.outliner_inner_loss")) == 4
        assert client.get_run(run).data.metrics["automatic.hits"] > 0.9
    pd.testing.assert_frame_equal(loaded.predict(cases)[shown], scores[shown], atol=1e-6)


def from_another_method(files, folder):
    """Cases of the study whose inputs are another method's, in a form that this one can read."""
    cases, image = fresh(files, folder, 6)
    method, cases, place = api.load_study(files.study).method, cases.head(2), files.folder / folder
    if not image:
        nodules = pd.DataFrame({"age": [3120.0, 86.0], "size_mm": [0.62, 0.91]})  # Volume, shape
        return cases.assign(**nodules)
    other = "cytology-cnn" if method == "ultrasound-radiomics" else "ultrasound-radiomics"
    (place / "other").mkdir()
    pictures = demo_of(other).generate(place / "other", 2, 6).image
    columns = [c.name for c in api.load_study(files.study).extractor.columns() if c.kind == "image"]
    for column in set(columns) & set(cases.columns) - {"ri"}:
        for name, picture in zip(cases[column], pictures, strict=False):
            grey = Image.open(place / "other" / picture).convert("L")
            if method == "ct-nomogram":
                scan = SimpleITK.ReadImage(place / name)
                voxels = np.tile(grey.resize(scan.GetSize()[:2]), (scan.GetDepth(), 1, 1))
                stack = SimpleITK.GetImageFromArray(voxels.astype(np.int16))
                stack.CopyInformation(scan)
                SimpleITK.WriteImage(stack, place / name)
            else:
                own = Image.open(place / name)
                grey.resize(own.size).convert(own.mode).save(place / name)
    return cases


def test_a_case_from_another_method_gets_no_risk(trained, home):
    files, _ = trained
    table = files.save("foreign/cases.csv", from_another_method(files, "foreign"))
    scores = api.score(files.study, table).table
    assert scores.risk.isna().all()
    # Only a method that looks for nuclei or for stain may find nothing to measure.
    if not api.load_study(files.study).method.startswith("cyto"):
        assert list(scores.status) == ["abstained"] * 2
    assert set(scores.reason_code) <= {
        "unfamiliar",
        "outside_training",
        "unusable_file",
        "misplaced_outline",
    }


def test_the_output_names_the_outcome_and_marks_the_training_patients(trained, home):
    files, result = trained
    scores = read(
        cli("score", files.study, files.folder / "cohort.csv", "--out", files.folder / "c.csv")[
            "out"
        ]
    )
    later = [
        "reason_code",
        "risk_of",
        "trained_on",
    ]
    later += ["rad_score"] * (api.load_study(files.study).method == "ct-nomogram")
    if api.load_study(files.study).outline.learn:
        later += ["outline", *BOX, "nodule_width_mm", "nodule_height_mm"]
    assert list(scores.loc[:, "scored_at":].columns[1:]) == later
    assert set(scores.risk_of) == {"malignant = 1"}
    assert (scores.trained_on.astype(str) == "True").sum() == result.cases.training
    scored = scores[scores.status == "scored"]
    assert len(scored) > 0.96 * len(scores)
    assert not scored.reason.fillna("").str.contains("Imputed").any()


def test_check_extract_and_explain(trained, home):
    files, _ = trained
    cases, image = fresh(files, "looked at", 4)
    table = files.save("looked at/cases.csv", cases)
    checked = api.check(files.study, table)
    assert (checked.cases, checked.problems) == (10, ())
    assert [sheet.read_text().count("data:image/jpeg") >= 10 for sheet in checked.overlays] == [
        True
    ] * bool(image)

    result = cli("extract", files.study, table, "--out", files.folder / "features.parquet")
    features = pd.read_parquet(result["out"])
    assert list(features.columns[:4]) == ["case_id", "patient_id", "status", "reason"]
    assert list(features.status) == ["extracted"] * 10
    assert not np.isinf(features.select_dtypes("number")).any().any()

    risk = read(cli("score", files.study, table, "--out", files.folder / "s.csv")["out"]).risk[0]
    page = api.explain(files.study, cases.case_id[0]).page
    assert f"{risk:.3f}" in page.read_text()
    assert "Among the training patients" in page.read_text()
    opening = page.read_text().partition("<section")[0]
    assert "malignant = 1" in opening
    assert not image or "data:image/jpeg" in opening

    shutil.rmtree(files.folder / "looked at")
    api.prune(days=0)
    assert (
        "Among the training patients" in api.explain(files.study, cases.case_id[0]).page.read_text()
    )


def test_an_inbox_table_reaches_only_its_roots_and_a_late_file_is_taken_up(trained, home):
    files, _ = trained
    cases, image = fresh(files, "archive", 5)
    if not image:
        pytest.skip("the method reads no files")
    columns = [c.name for c in api.load_study(files.study).extractor.columns() if c.is_file]
    cases = cases.head(2).copy()
    for column in set(columns) & set(cases.columns):
        cases[column] = ["../archive/" + cell if cell else cell for cell in cases[column]]
    files.save("inbox/elsewhere.csv", cases)
    assert ["data_roots" in why for why in api.score_inbox(files.study).table.reason] == [True] * 2

    late = files.folder / "inbox" / cases[image][1]
    hidden = late.rename(files.folder / "not yet")
    files.edit("settle_seconds = 0", 'settle_seconds = 0\ndata_roots = ["archive"]')
    scores = api.score_inbox(files.study).table
    assert list(scores.status) == ["scored", "rejected"]
    assert "does not exist" in scores.reason[1]
    hidden.rename(late.with_name(late.name.capitalize()))
    assert list(api.score_inbox(files.study).table.status) == ["scored"]

    shutil.rmtree(files.folder / "archive")
    (files.folder / "archive").mkdir()
    files.save("inbox/more.csv", cases.head(1).assign(case_id="new"))
    unmounted = api.score_inbox(files.study)
    assert (len(unmounted.table), unmounted.waiting) == (0, 1)
    (files.folder / "archive/readme.txt").touch()
    cleared = api.score_inbox(files.study).table
    assert (list(cleared.case_id), list(cleared.status)) == (["new"], ["rejected"])
