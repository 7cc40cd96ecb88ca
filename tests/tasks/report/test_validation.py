import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markupsafe import escape
from pytest import approx
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from tests.browser import visit
from tests.tasks.evaluation.cohorts import labelled
from tests.tasks.evaluation.xi2022 import read_cohort, split
from tests.tasks.report.examples import HOSTILE, cohort, validation_of, with_evidence
from thyroflow.tasks.core.extractor import Inputs
from thyroflow.tasks.evaluation.evidence import ChampionRisks
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.methods.catalogue import learner_class
from thyroflow.tasks.radiomics.extractor import CtRadiomics
from thyroflow.tasks.report.baseline import baseline_tables
from thyroflow.tasks.report.figures import finish, new_figure
from thyroflow.tasks.report.sections import Section
from thyroflow.tasks.report.validation import write_report

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def plain():
    return validation_of(cohort(1, 300), cohort(2, 150))


@pytest.fixture(scope="module")
def divided():
    strata = ["AUS", HOSTILE, "old"]
    validation = validation_of(cohort(1, 600, strata), cohort(2, 200, strata))
    return replace(validation, study=HOSTILE, notes=[HOSTILE], provenance={HOSTILE: HOSTILE})


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_files_hold_the_same_true_numbers(plain, tmp_path):
    outcome, risk = plain.evidence.cases.outcome, plain.evidence.risk
    age = 1 - plain.evidence.cases.data.table.age.rank(pct=True).to_numpy()
    validation = with_evidence(
        plain, champion=ChampionRisks(1, age), compared={"covariates alone": risk}
    )
    metrics = write_report(tmp_path, validation)

    document = json.loads((tmp_path / "metrics.json").read_text())
    assert document["metrics"] == metrics and document["verdict"] == "pass"
    assert metrics["auc"] == document["auc"]["value"] == approx(roc_auc_score(outcome, risk))
    assert metrics["compared.champion.auc"] == approx(roc_auc_score(outcome, age))
    assert metrics["calibration.brier"] == approx(brier_score_loss(outcome, risk))
    (true_negatives, _), (missed, _) = confusion_matrix(
        outcome, risk >= metrics["threshold.youden"]
    )
    assert metrics["calls.youden.false_negatives"] == missed
    assert metrics["calls.youden.specificity"] == approx(true_negatives / (~outcome).sum())

    curve = pd.read_csv(tmp_path / "figures/roc-validation.csv").query("model == 'this version'")
    assert np.trapezoid(curve.sensitivity, curve.specificity) == approx(metrics["auc"])
    drawn = {"roc-validation", "roc-out-of-fold", "calibration", "decision-curve", "risks"}
    drawn |= {"patient-flow", "f1-curve"}
    for suffix in ("svg", "csv"):
        assert {path.stem for path in tmp_path.glob(f"figures/*.{suffix}")} == drawn

    html = page(tmp_path)
    assert f"{metrics['auc']:.3f}" in html and "2 versions have been tried" in html
    assert html.count("not a medical device") == 1
    assert html.index("Pass: this version") < html.index("<h2>")


def test_strata_are_called_at_their_own_thresholds(divided, tmp_path):
    metrics = write_report(tmp_path, divided)
    cases, risk = divided.evidence.cases, divided.evidence.risk
    found = {
        name: (cases.outcome & (cases.data.strata == name) & (risk >= threshold)).sum()
        for name in ("AUS", HOSTILE)
        for threshold in [metrics[f"threshold.{name}.youden"]]
    }
    assert metrics["calls.AUS.youden.true_positives"] == found["AUS"]
    assert metrics["calls.youden.true_positives"] == sum(found.values())
    assert "calls.old.youden.true_positives" not in metrics and "stratum.old.auc" in metrics
    assert str(escape('gives no risk in "old"')) in page(tmp_path)

    assert "<img src=x" not in page(tmp_path) and str(escape(HOSTILE)) in page(tmp_path)
    labels = "".join(ElementTree.parse(tmp_path / "figures/risks.svg").getroot().itertext())
    assert "<img src=x" in labels and "결절" in labels


def test_a_served_stratum_at_chance_is_unproven(divided, tmp_path):
    cases = divided.evidence.cases
    risk = np.where(cases.data.strata == "AUS", 0.5, divided.evidence.risk)
    write_report(tmp_path, with_evidence(divided, risk=risk))
    assert page(tmp_path).count("Served, unproven") == 1


@pytest.mark.parametrize("oddity", ["none", "one", "one outcome", "constant", "perfect", "no risk"])
@pytest.mark.parametrize("base", ["plain", "divided"])
def test_odd_evidence_still_gets_a_report(request, base, oddity, tmp_path):
    validation = request.getfixturevalue(base)
    outcome, risk = validation.evidence.cases.outcome, validation.evidence.risk
    rows = {"none": np.arange(0), "one": np.arange(1), "one outcome": np.flatnonzero(outcome)}
    rows = rows.get(oddity, np.arange(len(outcome)))
    risk = {"constant": risk * 0, "perfect": outcome * 1.0, "no risk": risk * np.nan}.get(
        oddity, risk
    )
    validation = with_evidence(
        replace(validation, training=None, out_of_fold=None),
        cases=validation.evidence.cases.take(rows),
        risk=risk[rows],
        served=(validation.evidence.served & ~np.isnan(risk))[rows],
        champion=ChampionRisks(1, np.full(len(rows), np.nan)),
    )
    metrics = write_report(tmp_path, validation)
    assert np.isfinite(list(metrics.values())).all()
    assert ("auc" in metrics) == (oddity in ("constant", "perfect"))
    assert f'class="banner {validation.judgement.verdict}"' in page(tmp_path)
    assert "Validate on a table that has" in page(tmp_path) and ">nan" not in page(tmp_path)


def test_changed_limits_show_on_the_first_screen(plain, tmp_path):
    write_report(tmp_path, replace(plain, limits=Limits(min_auc=0.55)))
    assert "min_auc = 0.55 (default 0.6)" in page(tmp_path).partition("<h2>")[0]


def test_figure_names_stay_in_their_folder_and_apart(plain, tmp_path):
    numbers = pd.DataFrame({"term": ["=1+1"]})
    drawn = [finish(new_figure()[0], name, "", numbers) for name in ("../Risks", "risks")]
    write_report(tmp_path, replace(plain, sections=[Section(title="Own", blocks=tuple(drawn))]))
    assert {path.stem for path in tmp_path.rglob("risks*")} == {"risks", "risks-2", "risks-3"}
    assert "'=1+1" in (tmp_path / "figures/risks-3.csv").read_text()


def test_baseline_picks_its_test_by_the_data():
    rng = np.random.default_rng(0)
    outcome = np.arange(80) < 40
    cases = labelled(
        outcome,
        normal=rng.normal(size=80),
        skewed=np.where(np.arange(80) < 4, np.nan, rng.lognormal(0, 2, 80)),
        common=np.where(np.arange(80) % 2, "a", "b"),
        rare=(np.arange(80) < 4) * 1.0,
        names=[f"Patient {number}" for number in range(80)],
        empty=np.nan,
    )
    (table,) = baseline_tables(None, cases)
    rows = {row[0]: row[1:] for row in table.rows}
    tests = [rows[name][-1] for name in ("normal", "skewed", "common", "rare = 1")]
    assert tests == ["Welch t", "Mann-Whitney", "chi-squared", "Fisher"]
    # Twice (40 × 39 × 38 × 37) / (80 × 79 × 78 × 77)
    assert rows["rare = 1"][:3] == ("0 (0.0%)", "4 (10.0%)", "0.116")
    assert ("    blank", "0 (0.0%)", "4 (10.0%)", "", "") in table.rows
    assert "Patient" not in str(table.rows)


def test_baseline_of_a_thousand_covariates_shows_thirty():
    columns = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1000))).add_prefix("f")
    cases = labelled(np.arange(40) < 20, **columns)
    for table in baseline_tables(cases, cases):
        assert len(table.rows) == 30 and "first 30 of 1,000" in table.caption


@pytest.mark.slow
def test_the_report_of_xi2022_opens_cleanly(data, tmp_path):
    training, held = split(read_cohort(data), np.random.default_rng(0))
    write_report(tmp_path, validation_of(training, held, learner_class("logistic")(repeats=5)))
    found = visit(tmp_path / "report.html")
    assert (found.errors, found.requests) == ([], [])
    assert "Riley" in found.text


@pytest.mark.slow
def test_the_report_of_ct_lidc_opens_cleanly(data, tmp_path):
    folder, extractor = data / "ct-lidc", CtRadiomics(filters=("original",))
    table = pd.read_csv(folder / "cases.csv")
    inputs = [
        Inputs({"image": folder / r.image, "mask": folder / r.mask}) for r in table.itertuples()
    ]
    features = pd.DataFrame([extractor.extract(case).values for case in inputs])
    patients = pd.factorize(table.patient_id)[0]
    cases = labelled(table.malignant, patients, diameter_mm=table.diameter_mm, **features)
    roles = replace(cases.data, covariates=("diameter_mm",), features=tuple(features))
    training, held = split(replace(cases, data=roles), np.random.default_rng(0))
    write_report(tmp_path, validation_of(training, held, learner_class("lasso-nomogram")()))
    found = visit(tmp_path / "report.html")
    assert (found.errors, found.requests) == ([], [])
    assert "covariates alone" in found.text and "Nomogram" in found.text


@pytest.mark.slow
def test_users_text_stays_text_in_a_browser(divided, tmp_path):
    write_report(tmp_path, divided)
    found = visit(tmp_path / "report.html", width=600)
    assert (found.errors, found.requests) == ([], [])
    assert HOSTILE in found.text
