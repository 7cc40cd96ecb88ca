from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from tests.tasks.evaluation.cohorts import draw, evidence_of
from thyroflow.tasks.evaluation.evidence import ChampionRisks
from thyroflow.tasks.evaluation.gate import judge
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.verdict import GateResult

OUTCOME, RISK, PATIENTS = draw(np.random.default_rng(0), 400, 0.85)
NOISE = np.random.default_rng(1).normal(size=400)
GOOD = evidence_of(OUTCOME, RISK)


def objections(evidence, **limits):
    judgement = judge(evidence, Limits(**limits))
    found = {check.name: check.verdict for check in judgement.checks if check.verdict != "pass"}
    worst = "fail" if "fail" in found.values() else "insufficient" if found else "pass"
    assert judgement.verdict == worst
    for check in judgement.checks:
        assert bool(check.remedy) == (check.verdict != "pass") and "nan" not in check.detail
    assert GateResult.model_validate_json(judgement.model_dump_json()).checks == judgement.checks
    return found


def check(evidence, name):
    return next(each for each in judge(evidence, Limits()).checks if each.name == name)


def test_an_honest_model_passes_all_eight():
    assert objections(GOOD) == {}
    names = "independence replay sample coverage discrimination calibration strata champion"
    assert [each.name for each in judge(GOOD, Limits()).checks] == names.split()


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"overlapping": 1}, "independence"),
        ({"replay_error": 1e-3}, "replay"),
        ({"replay_error": np.nan}, "replay"),
        ({"replay_error": np.inf}, "replay"),
        ({"rejected": 45}, "coverage"),
        ({"champion": ChampionRisks(1, OUTCOME + NOISE / 3)}, "champion"),
    ],
)
def test_each_fault_fails_its_own_check(change, name):
    assert objections(replace(GOOD, **change)) == {name: "fail"}


def test_the_models_own_abstentions_count_against_coverage():
    def abstaining(count, **changes):
        return replace(GOOD, served=count <= PATIENTS, **changes)

    assert objections(abstaining(45)) == {}
    assert objections(abstaining(30, rejected=30)) == {"coverage": "fail"}
    assert objections(abstaining(60)) == {"coverage": "fail"}
    assert objections(abstaining(60, ineligible=PATIENTS < 30)) == {}


def test_abstained_cases_are_judged_apart_and_counted_by_outcome():
    apart = PATIENTS < 100
    risk = np.where(PATIENTS < 10, np.nan, np.where(apart, 1 - RISK, RISK))
    result = judge(evidence_of(OUTCOME, risk, served=~apart), Limits())
    found = result.abstentions
    assert (found.positive, found.negative) == (OUTCOME[:100].sum(), (~OUTCOME[:100]).sum())
    assert found.auc.value == pytest.approx(roc_auc_score(OUTCOME[10:100], risk[10:100]))
    assert result.auc.value == pytest.approx(roc_auc_score(OUTCOME[100:], RISK[100:]))
    assert judge(GOOD, Limits()).abstentions is None


def test_a_challenger_that_serves_fewer_or_has_a_worse_brier_score_is_stopped():
    rival = ChampionRisks(1, RISK, np.ones(400, bool))
    narrower = replace(GOOD, champion=rival, served=PATIENTS >= 80, unserved=PATIENTS < 80)
    assert objections(narrower) == {"champion": "fail"}
    assert objections(replace(narrower, served=PATIENTS >= 15)) == {}
    shifted = replace(GOOD, champion=rival, risk=expit(logit(RISK) + 1))
    assert objections(shifted, max_intercept=2) == {"champion": "fail"}
    assert "Brier" in check(shifted, "champion").detail


def test_a_check_that_cannot_fail_does_not_apply():
    def moot(evidence):
        return [each.name for each in judge(evidence, Limits()).checks if each.shown == "n/a"]

    assert moot(GOOD) == ["strata", "champion"]
    validated = replace(GOOD, stored=True, external=True, champion=ChampionRisks(1, RISK))
    assert moot(validated) == ["independence", "replay", "strata"]


def test_a_tenth_may_be_rejected():
    assert objections(evidence_of(OUTCOME[:360], RISK[:360], rejected=40)) == {}


@pytest.mark.parametrize(
    ("intercept", "slope", "fault"),
    [(0.8, 1, "too high"), (-0.8, 1, "too low"), (0, 2, "too extreme"), (0, 0.4, "too cautious")],
)
def test_miscalibration_is_named(intercept, slope, fault):
    evidence = replace(GOOD, risk=expit(intercept + slope * logit(RISK)))
    assert objections(evidence) == {"calibration": "fail"}
    assert fault in check(evidence, "calibration").remedy


def test_sample_counts_served_patients_not_cases():
    few = np.where(OUTCOME, PATIENTS % 19, PATIENTS + 19)
    assert objections(evidence_of(OUTCOME, RISK, few))["sample"] == "insufficient"
    assert objections(replace(GOOD, served=PATIENTS < 30))["sample"] == "insufficient"


def test_an_auc_between_the_limit_and_its_bound_is_insufficient():
    auc = judge(GOOD, Limits()).auc
    assert objections(GOOD, min_auc=auc.low) == {}
    assert objections(GOOD, min_auc=auc.value) == {"discrimination": "insufficient"}
    assert objections(GOOD, min_auc=auc.value + 0.001) == {"discrimination": "fail"}


def test_a_bad_stratum_fails_only_while_it_is_served():
    old = PATIENTS < 60
    risk = np.where(old, 0.5 + NOISE / 100 - OUTCOME / 100, RISK)
    evidence = evidence_of(OUTCOME, risk, strata=np.where(old, "old", "young"))
    assert objections(evidence) == {"strata": "fail"}
    abstaining = replace(evidence, served=~old, unserved=old)
    assert objections(abstaining) == {}
    assert "Another 60" in check(abstaining, "coverage").detail


def test_a_stratum_of_one_outcome_is_unproven():
    evidence = evidence_of(OUTCOME, RISK, strata=np.where(OUTCOME & (PATIENTS < 9), "VI", "III"))
    assert objections(evidence) == {} and '"VI" n/a, unproven' in check(evidence, "strata").detail


def test_the_champion_is_compared_before_abstention_on_shared_cases():
    assert objections(replace(GOOD, champion=ChampionRisks(1, RISK))) == {}
    partly = ChampionRisks(1, np.where(PATIENTS < 100, np.nan, RISK))
    abstaining = replace(GOOD, champion=partly, served=PATIENTS < 200)
    assert "On 300 cases" in check(abstaining, "champion").detail
    blind = ChampionRisks(1, np.full(400, np.nan))
    assert objections(replace(GOOD, champion=blind)) == {"champion": "insufficient"}


def test_an_unrelated_champion_of_like_auc_needs_more_patients():
    outcome, risk, other = OUTCOME[:120], RISK[:120], RISK[:120].copy()
    for rows in (outcome, ~outcome):
        other[rows] = risk[rows][::-1]
    assert objections(evidence_of(outcome, risk, champion=ChampionRisks(1, other))) == {
        "champion": "insufficient"
    }


@pytest.mark.parametrize("error", [0, 1e-4, 0.01])
@pytest.mark.parametrize("positives", [25, 50])
def test_confident_and_perfect_risks_pass(error, positives):
    outcome = np.arange(100) < positives
    risk = np.abs(outcome - error * np.linspace(0.5, 1.5, 100))
    assert objections(evidence_of(outcome, risk, champion=ChampionRisks(1, risk))) == {}


def test_constant_risks_fail():
    found = objections(replace(GOOD, risk=np.full(400, OUTCOME.mean())))
    assert found == {"discrimination": "fail", "calibration": "fail"}


def test_one_nan_never_passes():
    found = objections(replace(GOOD, risk=np.where(PATIENTS == 7, np.nan, RISK)))
    assert found == {"discrimination": "fail", "calibration": "fail"}


def test_no_cases_or_one_outcome_are_no_evidence_against():
    assert set(objections(evidence_of([], [])).values()) == {"insufficient"}
    assert set(objections(evidence_of([1] * 50, RISK[:50])).values()) == {"insufficient"}
    assert objections(evidence_of([], [], rejected=9))["coverage"] == "fail"


def test_shuffled_outcomes_pass_under_once_in_a_hundred():
    rng = np.random.default_rng(2)
    passed = discriminated = 0
    for _ in range(2000):
        outcome, risk, patients = draw(rng, 50, 0.7, most_cases=3)
        found = judge(evidence_of(rng.permutation(outcome), risk, patients), Limits())
        passed += found.verdict == "pass"
        discriminated += found.auc.low >= 0.6
    assert max(passed, discriminated) < 20
