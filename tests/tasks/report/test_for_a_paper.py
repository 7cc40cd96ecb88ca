"""Comparators, subgroups, the baseline's tests, and what the report hands to an author."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import f1_score, recall_score, roc_auc_score

from tests.tasks.evaluation.cohorts import labelled
from tests.tasks.report.examples import HOSTILE, cohort, validation_of, with_evidence
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.evaluation.calls import predictive_values
from thyroflow.tasks.evaluation.comparators import compare
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.evaluation.verdict import Abstentions, Check, Verdict
from thyroflow.tasks.report.baseline import baseline_tables
from thyroflow.tasks.report.columns import levels, scores
from thyroflow.tasks.report.validation import write_report
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.tables.options import Strata

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """(validation, the judged rows, metrics, folder)"""
    base, rng = validation_of(cohort(1, 300), cohort(2, 200)), np.random.default_rng(0)
    cases = base.evidence.cases
    rank = (rng.normal(1.5, 1, len(cases)) + cases.outcome).round().clip(0, 3).astype(int)
    rows = cases.data.table.assign(outcome=cases.outcome, risk=base.evidence.risk, rank=rank)
    rows["scanner"] = ["MARKED-NAME", *rng.choice(["A", "a ", HOSTILE, ""], len(cases) - 1)]
    cells = [
        {"TI-RADS": ["3", "4a", "4B", "5"][row.rank] if row.Index else "", "Scanner": row.scanner}
        for row in rows.itertuples()
    ]
    spec = ReportSpec(
        compare={"ti_rads": "4b", "absent": 1},
        subgroups=["scanner", "size_mm", {"column": "age", "cuts": [55]}, "nowhere"],
    )
    validation = replace(with_evidence(base, cells=cells), report=spec)
    folder = tmp_path_factory.mktemp("report")
    return validation, rows, write_report(folder, validation), folder


def test_a_graded_comparator_is_ranked_and_cut_as_a_reader_would(written):
    _, rows, metrics, folder = written
    rows = rows[1:]
    assert metrics["comparator.ti_rads.auc"] == approx(roc_auc_score(rows.outcome, rows["rank"]))
    assert metrics["comparator.ti_rads.model.auc"] == approx(roc_auc_score(rows.outcome, rows.risk))
    sensitivity = recall_score(rows.outcome, rows["rank"] >= 2)
    assert metrics["comparator.ti_rads.sensitivity"] == approx(sensitivity)
    assert metrics["comparator.ti_rads.matched.sensitivity"] == approx(sensitivity)
    html = (folder / "report.html").read_text()
    assert "absent could not be compared" in html and "1 served cases without a value" in html


def test_biopsies_avoided_and_missed_by_hand():
    outcome = np.array([1, 1, 1, 0, 0, 0, 0], bool)
    risk, score = np.array([0.9, 0.7, 0.2, 0.8, 0.3, 0.1, 0.1]), np.array([5, 3, 4, 4, 4, 4, 2.0])
    found = compare(outcome, np.arange(7), risk, risk >= 0.5, score, 4)
    assert (found.matched_threshold, found.newly_missed) == (0.7, 1)
    assert (found.calls.false_positives, found.matched_calls.false_positives) == (3, 1)
    assert found.avoided_share.value == approx(2 / 7)
    assert compare(outcome, np.arange(7), risk, risk >= 0.5, score, 9).avoided_share.value == 0


def test_abstentions_and_idle_checks_are_shown(written, tmp_path):
    validation = replace(written[0], training=None, out_of_fold=None)
    validation = with_evidence(validation, served=np.zeros(len(written[1]), bool))
    auc = Estimate(0.71, 0.6, 0.8)
    changes = {
        "checks": (Check("champion", "pass", "There is none.", applies=False),),
        "abstentions": Abstentions(30, 10, 0.5, 0.25, 40, auc, 0.4, 0.75, ""),
        "verdict": Verdict.PASS,
    }
    judgement = validation.judgement.model_copy(update=changes)
    assert write_report(tmp_path, replace(validation, judgement=judgement))["abstained.auc"] == 0.71
    html = (tmp_path / "report.html").read_text()
    assert "30 (50.0%)" in html and 'idle">n/a' in html and "every check that applies" in html


@pytest.mark.parametrize(
    ("labels", "cutoff", "calls"),
    [
        (["2", "10", "?", None, "4"], "4", [0, 1, 0, 0, 1]),
        (["TR3", "TR5", "TR2"], "tr4", [0, 1, 0]),
        (["III", "V", "IV"], "IV", [0, 1, 1]),
        (["benign", "suspicious"], "Suspicious", [0, 1]),
        (["benign", "suspicious", "unsure"], "suspicious", None),
        (["benign", "suspicious"], "4", None),
        (["benign", "benign"], "malignant", None),
    ],
)
def test_comparators_as_people_write_them(labels, cutoff, calls):
    if calls is None:
        with pytest.raises(InputError, match="no evident order"):
            scores("reader", labels, cutoff)
    else:
        values, cut = scores("reader", labels, cutoff)
        assert (values >= cut).tolist() == calls


def test_subgroups_use_the_overall_threshold_and_show_no_rare_label(written):
    _, rows, metrics, folder = written
    old = rows[rows.age >= 55]
    assert metrics["subgroup.age.≥55.auc"] == approx(roc_auc_score(old.outcome, old.risk))
    called = old.risk >= metrics["threshold.youden"]
    assert metrics["subgroup.age.≥55.sensitivity"] == approx(recall_score(old.outcome, called))
    ratio = old.outcome.sum() / old.risk.sum()
    assert metrics["subgroup.age.≥55.observed_expected"] == approx(ratio)
    shown = pd.read_csv(folder / "tables/subgroups.csv").Subgroup
    assert [shown.str.startswith(name).sum() for name in ("scanner", "size_mm")] == [4, 4]
    assert not any("MARKED" in file.read_text() for file in folder.rglob("*.*"))
    assert "have no nowhere" in (folder / "report.html").read_text()


def test_numbers_of_few_values_are_not_cut():
    found = levels(Strata(column="site"), ["10", "2"] * 5 + [None], np.arange(11))
    assert {name: rows.sum() for name, rows in found.items()} == {"2": 5, "10": 5, "(blank)": 1}
    assert list(found) == ["2", "10", "(blank)"]


def test_every_table_is_a_csv_file_with_no_empty_or_infinite_column(written):
    validation, rows, _, folder = written
    html = (folder / "report.html").read_text()
    assert len(list(folder.glob("tables/*.csv"))) == html.count('<div class="table">') > 10
    for file in folder.glob("*/*.csv"):
        table = pd.read_csv(file)
        assert not table.isna().all().any(), file
        assert not np.isinf(table.select_dtypes("number")).any(axis=None), file
    assert "∞" not in html and str(validation.day) in html.partition("<h2>")[0]

    blanks = pd.read_csv(folder / "tables/patients-3.csv", index_col="Column")
    assert blanks.Judged["size_mm"].startswith(f"{rows.size_mm.isna().sum()} (")
    items = pd.read_csv(folder / "tables/for-a-paper.csv", index_col="Item")
    assert set(items.index.str.extract(r"(\d+)")[0].astype(int)) == set(range(1, 28))
    assert items["Answered by"]["17"] == "authors" and f"{len(rows)} cases" in items.Answer["21"]

    point = pd.read_csv(folder / "figures/f1-curve.csv").iloc[200]
    called = validation.out_of_fold.risk >= point.threshold
    assert approx(f1_score(validation.training.outcome, called)) == point.F1


def test_risks_that_separate_the_outcomes_show_no_infinite_slope(written, tmp_path):
    validation = replace(written[0], training=None, out_of_fold=None)
    risk = 0.2 + 0.6 * validation.evidence.cases.outcome
    write_report(tmp_path, with_evidence(validation, risk=risk))
    assert "∞" not in (tmp_path / "report.html").read_text()
    assert " or more" in (tmp_path / "report.html").read_text()


def test_cross_validated_cases_are_called_at_their_folds_thresholds(written, tmp_path):
    validation, rows, *_ = written
    own = np.where(np.arange(len(rows)) % 2, 0.2, 0.8)
    thresholds = [dict.fromkeys(validation.thresholds.rules, each) for each in own]
    validation = with_evidence(validation, cross_validated=True, thresholds=thresholds)
    metrics = write_report(tmp_path, replace(validation, report=ReportSpec()))
    assert metrics["calls.youden.sensitivity"] == approx(
        recall_score(rows.outcome, rows.risk >= own)
    )
    first_screen = (tmp_path / "report.html").read_text().partition("<h2>")[0]
    assert "cross-validation, not a hold-out" in first_screen and "never saw" not in first_screen


def test_predictive_values_of_a_thousand_patients():
    # 100 have it, of whom 90 are called; of the other 900, 180 are.
    assert predictive_values(0.9, 0.8, 0.1) == approx((90 / 270, 720 / 730))


def test_baseline_tests_keep_their_level_where_patients_have_several_cases():
    rng, found = np.random.default_rng(0), []
    for _ in range(10):
        owner = np.repeat(np.arange(150), rng.integers(1, 6, 150))
        columns = {f"normal{n}": rng.normal(size=150)[owner] for n in range(15)}
        columns |= {f"label{n}": rng.choice(list("abc"), 150)[owner] for n in range(15)}
        cases = labelled((rng.random(150) < 0.5)[owner], owner, **columns)
        (table,) = baseline_tables(None, cases)
        found += [float(row[3].lstrip("<")) for row in table.rows if row[3]]
    # Counted as independent, a third of these would be under 0.05.
    assert len(found) == 300 and 0.015 < np.mean(np.array(found) < 0.05) < 0.085
