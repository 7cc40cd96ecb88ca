import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import mannwhitneyu

from tests.tasks.evaluation.nights import false_alerts, nights_of_drift
from thyroflow.tasks.evaluation.drift import find_drift
from thyroflow.tasks.evaluation.profile import Profile


def cases(seed, count=280):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.normal(50, 10, count),
            "energy": rng.lognormal(0, 3, count),
            "rare": (rng.random(count) < 0.04) * 1.0,
            "site": rng.choice(["left", "right"], count),
        }
    )


RISK = np.linspace(0.01, 0.6, 280)
PROFILE = Profile.of(cases(0), RISK, 0.02)
RECENT = cases(1)


def drifts(recent=RECENT, risk=RISK, patients=None, rejected=5):
    patients = np.arange(len(recent)) if patients is None else patients
    return find_drift(PROFILE, recent, risk[: len(recent)], patients, rejected)


def test_like_cases_and_no_cases_show_no_drift():
    assert drifts() == drifts(RECENT[:0], rejected=0) == []
    assert drifts(RECENT[:1].assign(age=99.0), rejected=0) == []


def test_a_shift_is_named_and_measured_worst_first():
    recent = RECENT.assign(age=RECENT.age - 8, energy=RECENT.energy * np.exp(3 * 1.5))
    energy, age = drifts(recent)
    assert (energy.name, age.name) == ("energy", "age") and "age has fallen" in age.sentence
    for found, now, was in (
        (age, recent.age, cases(0).age),
        (energy, np.log(recent.energy), np.log(cases(0).energy)),
    ):
        assert found.shift == approx((now.mean() - was.mean()) / was.std(), rel=0.12)
    assert np.log(age.p) == approx(np.log(mannwhitneyu(recent.age, cases(0).age).pvalue), rel=0.1)


@pytest.mark.parametrize(("factor", "word"), [(2, "widened"), (0.5, "narrowed"), (1.2, None)])
def test_a_change_in_spread_alone_is_drift(factor, word):
    found = drifts(RECENT.assign(age=50 + factor * (RECENT.age - 50)))
    expected = [f"The spread of age has {word}"] if word else []
    assert [drift.sentence.partition(":")[0] for drift in found] == expected


def test_a_sure_but_small_shift_is_no_drift():
    profile = Profile.of(cases(0, 5000), RISK, 0)
    recent = cases(1, 5000).eval("age = age + 3")
    assert find_drift(profile, recent, np.resize(RISK, 5000), np.arange(5000), 0) == []


def test_a_few_wild_values_are_no_drift():
    assert drifts(RECENT.assign(age=RECENT.age.mask(RECENT.index < 5, 1e9))) == []


def test_many_cases_of_a_few_patients_are_no_drift():
    recent = RECENT.assign(age=RECENT.age + 10)
    assert drifts(recent) and not drifts(recent, patients=np.arange(280) // 70)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"site": "left"}, "in site is"),
        ({"site": RECENT.site.mask(RECENT.index < 60, "MRN-1")}, "new categories in site is 21%"),
        ({"age": RECENT.age.mask(RECENT.index < 70)}, "blanks in age is 25%, against 0%"),
        ({"age": None}, "blanks in age is 100%"),
        ({"rare": (RECENT.index < 70) * 1.0}, "rare = 0 is 75%"),
    ],
)
def test_shares_drift(change, words):
    (found,) = drifts(RECENT.assign(**change))
    assert words in found.sentence and "MRN" not in found.sentence


def test_risks_and_rejections_drift():
    assert [drift.name for drift in drifts(risk=RISK + 0.2)] == ["risk"]
    (found,) = drifts(RECENT[:0], rejected=40)
    assert found.sentence == "The share of rejected cases is 100%, against 2% in training."


@pytest.mark.slow
def test_a_year_without_drift_raises_at_most_one_alert():
    assert false_alerts(training=150, seed=0) <= 1


@pytest.mark.slow
def test_a_scanner_change_is_found_within_two_weeks():
    found = nights_of_drift(training=150, seed=0, nights=28, change_on=14)
    assert not any(found[:14]) and found[-1]
