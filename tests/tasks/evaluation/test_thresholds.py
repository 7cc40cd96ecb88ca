import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.tasks.evaluation.cohorts import draw, labelled, out_of_fold
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.evaluation.rules import Rule, parse_rule
from thyroflow.tasks.evaluation.thresholds import Thresholds, choose_thresholds
from thyroflow.tasks.learners.logistic import Logistic

RISKS = st.lists(st.sampled_from([0, 0.25, 0.5, 1]) | st.floats(0, 1), min_size=1, max_size=20)
LEVELS = st.sampled_from([0.1, 0.5, 0.7, 0.9, 0.95, 1])


def choose(outcome, risk, strata=None, folds=1, patients=None, **spec):
    training = labelled(outcome, patients, strata)
    return choose_thresholds(ThresholdSpec(**spec), training, out_of_fold(risk, folds), Limits())


def chosen_and_all(rule, positives, negatives):
    """(sensitivity, specificity) at the rule's threshold, and at every possible one."""
    outcome = [True] * len(positives) + [False] * len(negatives)
    (point,) = choose(outcome, positives + negatives, rules=(rule,)).overall

    def at(t):
        return np.mean([r >= t for r in positives]), np.mean([r < t for r in negatives])

    assert (point.sensitivity, point.specificity) == at(point.threshold)
    return at(point.threshold), [at(t) for t in [*positives, *negatives, 2]]


@given(RISKS, RISKS, st.sampled_from(["youden", "closest", "max-f1"]))
def test_no_threshold_beats_the_chosen_one(positives, negatives, rule):
    def merit(sensitivity, specificity):
        true, false = sensitivity * len(positives), (1 - specificity) * len(negatives)
        return {
            "youden": sensitivity + specificity,
            "closest": -((1 - sensitivity) ** 2) - (1 - specificity) ** 2,
            "max-f1": 2 * true / (true + false + len(positives)),
        }[rule]

    chosen, possible = chosen_and_all(rule, positives, negatives)
    assert merit(*chosen) == approx(max(merit(*each) for each in possible))


@given(RISKS, RISKS, LEVELS)
def test_sensitivity_is_met_with_the_best_specificity(positives, negatives, level):
    chosen, possible = chosen_and_all(f"sensitivity:{level}", positives, negatives)
    assert chosen[::-1] == max(each[::-1] for each in possible if each[0] >= level)


@given(RISKS, RISKS, LEVELS)
def test_specificity_is_met_with_the_best_sensitivity(positives, negatives, level):
    chosen, possible = chosen_and_all(f"specificity:{level}", positives, negatives)
    assert chosen == max(each for each in possible if each[1] >= level)


@given(RISKS, RISKS, st.randoms())
def test_the_order_of_cases_changes_nothing(positives, negatives, random):
    cases = [(True, risk) for risk in positives] + [(False, risk) for risk in negatives]
    rules = ("youden", "closest", "max-f1", "sensitivity:0.9")
    before = choose(*zip(*cases, strict=True), rules=rules)
    random.shuffle(cases)
    assert choose(*zip(*cases, strict=True), rules=rules) == before


def test_max_f1_is_the_mean_of_the_folds_thresholds():
    # The folds alternate: one separates at 0.2 and the other at 0.7.
    found = choose([0, 0, 1, 1], [0.1, 0.6, 0.3, 0.8], folds=2, rules=("max-f1",))
    assert found.of(None) == {"max-f1": approx(0.45)}


def test_spread_is_over_repeats():
    (point,) = choose([0, 1], [[0.1, 0.3], [0.5, 0.7]]).overall
    assert (point.threshold, *point.spread) == approx((0.4, 0.21, 0.59))


def test_metrics_hold_every_threshold_in_order():
    found = choose([0, 0, 1, 1], [0.1, 0.4, 0.3, 0.8], rules=("fixed:0.4", "sensitivity:1"))
    assert found.rules == ("fixed:0.4", "sensitivity:1")
    assert list(found.metrics().values()) == approx([0.4, 0.5, 0.5, 0.2, 1, 0.5])
    assert found.of("any") == found.of(None) and found.why_not(None) == ""


def test_one_outcome_allows_only_a_fixed_threshold():
    assert choose([], [], rules=("fixed:0.3",)).of(None) == {"fixed:0.3": 0.3}
    with pytest.raises(InputError, match="both outcomes"):
        choose([1, 1], [0.2, 0.4])


@pytest.fixture
def divided():
    """A works, B is noise, C works but is small, D has no model and E works at lower risks."""
    rng = np.random.default_rng(0)
    sizes = {"A": 200, "B": 200, "C": 14, "D": 40, "E": 200}
    strata = np.repeat(list(sizes), list(sizes.values()))
    outcome, risk, _ = draw(rng, len(strata), 0.85)
    risk[strata == "B"] = rng.random(200)
    risk[strata == "D"] = np.nan
    risk[strata == "E"] /= 4
    return outcome, risk, strata, 4


def test_strata_get_their_own_thresholds_or_abstain(divided):
    found = choose(*divided)
    assert 0.3 < found.of("A")["youden"] < 0.7 and found.of("E")["youden"] < 0.2
    reasons = {
        "B": "under 0.60",
        "C": "too small",
        "D": "No model",
        "Z": "No training",
        None: "blank",
    }
    for name, reason in reasons.items():
        assert found.of(name) is None and reason in found.why_not(name)
    assert {"threshold.A.youden.sensitivity", "threshold.youden"} < set(found.metrics())
    stored = Thresholds.model_validate_json(found.model_dump_json())
    assert stored.metrics() == found.metrics() and stored.why_not("D") == found.why_not("D")


def test_serve_strata_lends_the_overall_thresholds_to_small_strata_only(divided):
    found = choose(*divided, serve_strata=("B", "c", "D"))
    assert found.of("C") == {"youden": found.overall[0].threshold}
    assert found.of("B") is None and found.of("D") is None


def test_a_stratum_is_counted_in_patients():
    outcome = np.arange(60) < 30
    for cases_each, served in ((3, True), (5, False)):
        found = choose(outcome, outcome * 0.8, ["A"] * 60, patients=np.arange(60) // cases_each)
        assert (found.of("A") is not None) == served


def test_fixed_sets_a_stratums_threshold(divided):
    found = choose(*divided, rules=("youden", "fixed:0.5"), fixed={"A": 0.523})
    assert found.of("A") == {"youden": choose(*divided).of("A")["youden"], "fixed:0.5": 0.523}
    assert found.of("E")["fixed:0.5"] == 0.5
    assert choose(*divided, fixed={"A": 0.523}).of("A") == {"youden": 0.523}


@pytest.mark.parametrize("spec", [{"fixed": {"AUS": 0.5}}, {"serve_strata": ("AUS",)}])
def test_unknown_strata_are_refused(divided, spec):
    with pytest.raises(InputError, match=r'"AUS"\. The strata are "A", "B"'):
        choose(*divided, **spec)
    with pytest.raises(InputError, match=r"Set strata under \[cohort\]"):
        choose(*divided[:2], **spec)


def test_predictors_that_work_only_under_55_serve_the_young_alone():
    outcome, young = np.arange(400) % 2 == 0, np.arange(400) < 200
    right = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        columns = {name: rng.normal(size=400) + 0.7 * (outcome - 0.5) * young for name in "abc"}
        training = labelled(outcome, strata=np.where(young, "under 55", "from 55"), **columns)
        fit = Logistic(repeats=3).fit(training, SerialExecutor())
        found = choose_thresholds(ThresholdSpec(), training, fit.out_of_fold, Limits())
        right += found.of("under 55") is not None and found.of("from 55") is None
    assert right >= 39


def test_rules_are_parsed():
    assert parse_rule("sensitivity: 0.95") == Rule("sensitivity", 0.95)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yuoden", 'Did you mean "youden"'),
        ("youden:1", "takes no number"),
        ("sensitivity", "sensitivity:0.95"),
        ("sensitivity:95", "at most 1"),
        ("specificity:nan", "above 0"),
        ("fixed:1", "under 1"),
    ],
)
def test_bad_rules_say_what_to_write(text, message):
    with pytest.raises(ValueError, match=message):
        parse_rule(text)


def test_what_a_version_stores_imports_without_scipy():
    names = ("thresholds", "profile", "verdict", "sample_size")
    code = "".join(f"import thyroflow.tasks.evaluation.{name};" for name in names)
    code += "import sys; sys.exit('scipy' in sys.modules or 'matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
