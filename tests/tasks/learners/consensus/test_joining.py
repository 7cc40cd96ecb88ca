import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from thyroflow.tasks.core.dataset import Dataset, Labelled
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.regression import logit
from thyroflow.tasks.evaluation.profile import Profile
from thyroflow.tasks.learners.consensus import ConsensusSvm
from thyroflow.tasks.methods.catalogue import load_model, save_model
from thyroflow.tasks.report.model_sections import explanation_sections, training_sections
from thyroflow.tasks.scoring.contributions import Contributions

LEARNER = ConsensusSvm(bootstraps=2)


def cohort(count, seed, features=0.5, embedding=0.25):
    """The signal of the features lies in 6 of 20, and that of the embedding in all its 24."""
    rng, outcome = np.random.default_rng(seed), np.arange(count) % 2 == 0
    shift = np.r_[features * (np.arange(20) < 6), [embedding] * 24]
    names = [f"echo_{n}" for n in range(20)] + [f"embedding_{n:04}" for n in range(24)]
    table = pd.DataFrame(rng.normal(size=(count, 44)) + np.outer(outcome, shift), columns=names)
    return Labelled(Dataset(table, features=tuple(names)), outcome, np.arange(count))


def test_two_independent_signals_add_up_and_are_explained(tmp_path):
    training, new = cohort(300, 0), cohort(2000, 1)
    fit = LEARNER.fit(training, SerialExecutor())
    save_model(fit.model, tmp_path)
    risks = load_model(tmp_path).predict(new.data)
    assert np.array_equal(risks.risk, fit.model.predict(new.data).risk)
    assert fit.model.predict(new.data.take([7])).risk[0] == risks.risk[7]
    # In theory each has an AUC of 0.81, and both 0.89.
    both = roc_auc_score(new.outcome, risks.risk)
    assert set(risks.compared) == {"features alone", "embedding alone"}
    assert all(both > roc_auc_score(new.outcome, r) + 0.04 for r in risks.compared.values())
    assert roc_auc_score(training.outcome, fit.out_of_fold.risk) < both + 0.03
    assert risks.risk.mean() == pytest.approx(0.5, abs=0.04)

    profile = Profile.of(training.data.table, fit.out_of_fold.risk, 0, training.patients)
    case = new.data.take([0])
    parts = Contributions.of(fit.model, profile, case)
    assert parts.start + parts.parts.sum() == pytest.approx(logit(risks.risk[0]))
    page = str(explanation_sections(fit.model, profile, case, risks.risk[0]))
    assert "encoder's embedding" in page.replace("\\'", "'") and "embedding_00" not in page
    assert training_sections(fit)[0].title == "Features and embedding"


def test_an_embedding_of_noise_costs_little_and_noise_alone_stays_at_chance():
    new = cohort(2000, 3, features=0.8, embedding=0)
    fit = LEARNER.fit(cohort(200, 2, features=0.8, embedding=0), SerialExecutor())
    risks = fit.model.predict(new.data)
    alone = roc_auc_score(new.outcome, risks.compared["features alone"])
    assert roc_auc_score(new.outcome, risks.risk) > alone - 0.01

    noise = [cohort(120, seed, features=0, embedding=0) for seed in range(4, 10)]
    found = [LEARNER.fit(each, SerialExecutor()).out_of_fold.risk for each in noise]
    assert np.mean([roc_auc_score(noise[0].outcome, risk) for risk in found]) < 0.56
