import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from tests.tasks.learners.cohorts import explained
from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.auc import auc
from thyroflow.tasks.learners.consensus import ConsensusSvm
from thyroflow.tasks.learners.consensus.learner import _best_elsewhere
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.report.model_sections import (
    training_sections,
)

PLANTED = tuple(f"margin_{n}" for n in range(8))


def cohort(patients, noise, seed, planted=PLANTED):
    rng = np.random.default_rng(seed)
    outcome = rng.permutation(patients) % 2 == 0
    table = pd.DataFrame(rng.normal(size=(patients, noise))).add_prefix("echo_")
    signal = rng.normal(size=(patients, len(planted))) + 0.7 * outcome[:, None]
    table = table.join(pd.DataFrame(signal, columns=planted))
    return Labelled(Dataset(table, features=tuple(table)), outcome, np.arange(patients))


def blocks_of(sections):
    return [block for section in sections for block in section.blocks]


def frame(table):
    return pd.DataFrame(table.rows, columns=table.header).set_index(table.header[0])


@pytest.fixture(scope="module")
def fit():
    return ConsensusSvm().fit(cohort(300, 600, seed=0), SerialExecutor())


@pytest.fixture(scope="module")
def report(fit):
    return blocks_of(training_sections(fit))


def test_planted_features_head_the_ranking_among_600_of_noise(fit, report):
    (frequencies,) = (b for b in report if getattr(b, "name", "") == "selection-frequencies")
    assert set(PLANTED) <= set(frame(frequencies.numbers).index[:10])
    assert set(PLANTED) <= set(fit.model.inputs)
    assert len(fit.model.inputs) <= 20


def test_risks_are_calibrated_on_new_patients(fit):
    new = cohort(2000, 600, seed=1)
    risk = fit.model.predict(new.data).risk
    # The best possible is Φ(0.7 √8 / √2) = 0.92.
    assert auc(new.outcome, risk) > 0.86
    for band in (risk < 0.3, (risk >= 0.3) & (risk < 0.7), risk >= 0.7):
        assert new.outcome[band].mean() == pytest.approx(risk[band].mean(), abs=0.06)


def test_the_report_has_tables_by_step_and_family_and_a_heat_map(report):
    steps, counts, families, _ = (frame(block) for block in report if block.kind == "table")
    assert "100 bootstraps" in report[0].text
    everything, screened, half, sparse = steps["features"]
    assert everything == 608 > screened > half >= sparse
    assert half == pytest.approx(screened / 2, abs=1)
    assert list(counts.index) == [5, 10, 20, 50, 100, 152]
    assert families.loc["margin", ["features before", "features after"]].tolist() == [8, 8]
    assert families.loc["margin", "mean AUC"] > 0.85
    assert families.loc["echo", "mean AUC"] == pytest.approx(0.5, abs=0.1)

    (heat_map,) = (b for b in report if b.kind == "figure" and b.name == "feature-correlations")
    rho = frame(heat_map.numbers)
    expected = cohort(300, 600, seed=0).data.table[rho.index].corr("spearman")
    assert rho.to_numpy() == pytest.approx(expected.to_numpy())


def test_a_saved_model_predicts_and_explains_by_family(fit, tmp_path):
    save_model(fit.model, tmp_path / "model")
    loaded, case = load_model(tmp_path / "model"), cohort(2, 600, seed=2).data.take(np.array([0]))
    assert loaded.predict(case).risk == fit.model.predict(case).risk
    _, by_family, bars = blocks_of(explained(loaded, cohort(60, 600, seed=3), case))
    pushes = frame(bars.numbers)["log odds"]
    found = frame(by_family).loc["margin", "change in log odds"]
    assert found == pytest.approx(pushes[list(PLANTED)].sum())


def test_a_fold_s_own_auc_does_not_choose_its_count():
    aucs = np.array([[0.6, 0.6, 0.6], [1.0, 0.5, 0.5]])
    assert _best_elsewhere(aucs, repeats=1).tolist() == [0, 1, 1]


def test_a_handful_of_covariates_are_all_used():
    whole = cohort(300, 0, seed=3, planted=("age", "size", "tirads"))
    site = np.where(whole.outcome ^ (np.arange(300) % 4 == 0), "upper", "lower")
    table = whole.data.table.assign(site=site)
    fit = ConsensusSvm().fit(replace(whole, data=Dataset(table, tuple(table))), SerialExecutor())
    assert set(fit.model.inputs) == set(table)
    families = frame(
        [block for block in blocks_of(training_sections(fit)) if block.kind == "table"][2]
    )
    assert families["features before"].to_dict() == {"demographic": 3, "position": 1}


def test_with_nothing_that_varies_the_risk_is_the_prevalence():
    table = pd.DataFrame({"echo_a": np.ones(40), "echo_b": np.nan})
    flat = Labelled(Dataset(table, features=tuple(table)), np.arange(40) < 10, np.arange(40))
    fit = ConsensusSvm().fit(flat, SerialExecutor())
    assert fit.model.predict(flat.data).risk == pytest.approx(0.25, abs=0.02)
    assert "prevalence" in blocks_of(training_sections(fit))[0].text


@dataclass(frozen=True)
class TwoProcesses(SerialExecutor):
    pool: ProcessPoolExecutor = None

    def map(self, function, shared, items, *, gpu=False):
        return list(self.pool.map(partial(function, shared), items))


@pytest.mark.slow
def test_two_workers_give_the_same_model_as_one(fit):
    training = cohort(300, 600, seed=0)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        other = ConsensusSvm().fit(training, TwoProcesses(pool=pool))
    assert np.array_equal(other.out_of_fold.risks, fit.out_of_fold.risks)
    assert np.array_equal(*(each.model.predict(training.data).risk for each in (other, fit)))
