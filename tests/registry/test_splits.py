from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thyroflow.registry.identity import Identity, link, seen_in
from thyroflow.registry.splits import SplitCandidate, assign
from thyroflow.tasks.study.holdout_spec import HoldoutSpec

cases = st.lists(
    st.builds(
        SplitCandidate,
        st.builds(
            Identity,
            st.integers(0, 60).map(str),
            st.lists(st.integers(0, 200).map(str), max_size=1).map(tuple),
        ),
        st.booleans(),
        st.booleans(),
    ),
    max_size=80,
)


def cohort(positive, negative, start=0, key=None):
    outcomes = [True] * positive + [False] * negative
    return [
        SplitCandidate(Identity(str(n)), outcome, rule_cell=key)
        for n, outcome in enumerate(outcomes, start)
    ]


def splits_of(candidates, known=None, seed=0, **spec):
    return assign(candidates, known or {}, HoldoutSpec.model_validate(spec), 20, seed)


def held(candidates, splits):
    outcomes = [each.outcome for each in candidates if splits[each.identity.keys[0]]]
    return outcomes.count(True), outcomes.count(False)


@given(cases, st.randoms())
def test_the_order_of_the_table_changes_nothing(candidates, random):
    assert splits_of(candidates) == splits_of(random.sample(candidates, len(candidates)))


@given(cases)
def test_a_shared_id_or_image_means_one_side(candidates):
    splits = splits_of(candidates)
    assert all(len({splits[key] for key in each.identity.keys}) == 1 for each in candidates)


@given(cases, cases, st.integers(0, 9), st.floats(0.05, 0.95))
def test_growth_and_new_settings_move_nobody(first, more, seed, share):
    known = splits_of(first)
    new = splits_of(first + more, known, seed, share=share)
    assert new.keys().isdisjoint(known)
    assert {key for each in first + more for key in each.identity.keys} == {*known, *new}


@pytest.mark.parametrize(
    ("positive", "negative", "expected"),
    [(100, 300, (25, 75)), (60, 120, (22, 44)), (30, 100, (12, 40))],
)
def test_a_quarter_is_raised_as_far_as_the_sample_check_needs(positive, negative, expected):
    candidates = cohort(positive, negative)
    assert held(candidates, splits_of(candidates)) == expected


def test_a_stated_share_is_not_raised():
    candidates = cohort(30, 100)
    assert held(candidates, splits_of(candidates, share=0.2)) == (6, 20)


def test_one_patient_at_a_time_keeps_the_share():
    candidates = cohort(100, 100)
    splits = splits_of(candidates)
    for number in range(200, 300):
        candidates += cohort(1, 0, number)
        splits |= splits_of(candidates, splits)
    assert held(candidates, splits) == (50, 25)


def test_a_renamed_patient_follows_their_image():
    known = {("patient", "a"): True, ("image", "scan"): True}
    assert splits_of([SplitCandidate(Identity("b", ("scan",)), True)], known, share=0.01) == {
        ("patient", "b"): True
    }


def test_a_rule_by_column_keeps_applying():
    rule = {"column": "site", "values": ["B"]}
    known = splits_of(cohort(5, 5, key="A") + cohort(2, 2, 10, key="B"), **rule)
    later = cohort(3, 3, 20, key="A") + cohort(4, 1, 30, key="B")
    assert held(later, splits_of(later, known, **rule)) == (4, 1)


def test_a_rule_by_date_splits_only_the_first_cohort():
    rule, early, late = (
        {"date": "seen", "from": date(2025, 1, 1)},
        date(2024, 12, 31),
        date(2025, 1, 1),
    )
    first = cohort(90, 90, key=early) + cohort(30, 30, 200, key=late) + cohort(1, 0, key=late)
    known = splits_of(first, **rule)
    assert held(first, known) == (30, 30)
    later = cohort(40, 40, 300, key=late)
    assert held(later, splits_of(first + later, known, **rule)) == (10, 10)


def test_with_a_share_of_0_the_newcomers_form_the_hold_out():
    first, some, many = cohort(60, 60), cohort(30, 30, 200), cohort(40, 40, 300)
    known = splits_of(first, share=0)
    assert held(first, known) == (0, 0)
    known |= splits_of(first + some, known, share=0)
    assert held(some, known) == (30, 30)
    assert held(many, splits_of(first + some + many, known, share=0)) == (22, 22)


def test_a_retyped_id_keeps_its_side():
    known = {("patient", "AB 007"): True}
    assert splits_of([SplitCandidate(Identity("ab7"), True)], known, share=0.01) == {
        ("patient", "ab7"): True
    }


def test_ties_run_through_chains_of_ids_and_images():
    chain = [Identity("a", ("x",)), Identity("b", ("x",)), Identity("b", ("y",)), Identity("x")]
    assert link(chain) == [0, 0, 0, 1]
    assert seen_in(chain, {("image", "y")}) == [True, True, True, False]
