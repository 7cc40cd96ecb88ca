from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from tests.tasks.learners.cohorts import (
    figure,
    fitted,
    frame,
    noise,
    synthetic,
    table_with,
    words,
    xi2022,
)
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.signature import fit_signature
from thyroflow.tasks.report.model_sections import (
    training_sections,
    validation_sections,
)

COHORT = synthetic(300, noise=40, blanks=0)


@pytest.fixture(scope="module")
def fit():
    return fitted("lasso-nomogram", COHORT, repeats=1)


@pytest.fixture(scope="module")
def sections(fit):
    return training_sections(fit)


def rulers_on_paper(svg):
    """Each ruler's printed labels and where they stand, from the drawing and nothing else."""
    texts = [
        (text.text, float(text.get("x")), float(text.get("y")), "end" in text.get("style"))
        for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]
    heights = {name: y for name, _, y, is_name in texts if is_name}
    rulers = {name: {} for name in heights}
    for label, x, y, is_name in texts:
        if not is_name:
            # Labels stand mostly above their ruler.
            rulers[min(heights, key=lambda name: abs(heights[name] - 4 - y))][label] = x
    return rulers


def read_off(drawn, table):
    rulers = rulers_on_paper(drawn.svg)

    def scale(name):
        pairs = sorted((float(label.replace("−", "-")), x) for label, x in rulers[name].items())
        return np.array(pairs).T

    total = 0
    for name in rulers.keys() - {"Points", "Total points", "Risk (%)"}:
        cells = table[name]
        x = np.interp(cells, *scale(name)) if cells.dtype == float else cells.map(rulers[name])
        points = np.interp(x, *scale("Points")[::-1])
        # A category that has no room on its ruler is looked up in the table below it.
        listed = {row[1]: row[2] for row in drawn.numbers.rows if row[0] == name}
        total += np.where(np.isnan(points), cells.map(listed).astype(float), points)
    return np.interp(np.interp(total, *scale("Total points")), *scale("Risk (%)")[::-1]) / 100


def test_reading_a_case_off_the_nomogram_gives_its_risk(fit, sections):
    table = COHORT.data.table.assign(**{"Rad-score": fit.model.rad_score(COHORT.data)})
    svg = figure(sections, "nomogram").svg
    assert {"age", "class", "Rad-score"} <= rulers_on_paper(svg).keys()
    assert read_off(figure(sections, "nomogram"), table) == pytest.approx(
        fit.model.predict(COHORT.data).risk, abs=0.01
    )


def test_the_equation_says_what_a_grade_counts_as():
    data = replace(COHORT.data, grades={"class": ("low", "mid", "high")})
    graded = fitted("lasso-nomogram", replace(COHORT, data=data), repeats=1)
    assert "[class] is 0 for low, 1 for mid, 2 for high" in words(training_sections(graded))


def test_a_nomogram_of_real_covariates_reads_right(data):
    cohort = xi2022(data)
    fit = fitted("lasso-nomogram", cohort, repeats=1)
    found = read_off(figure(training_sections(fit), "nomogram"), cohort.data.table)
    assert found == pytest.approx(fit.model.predict(cohort.data).risk, abs=0.01)


def test_the_chosen_penalty_has_the_least_deviance_and_gives_the_formula(fit, sections):
    curve = frame(figure(sections, "lasso-deviance").numbers)
    best = curve["deviance"].idxmin()
    path = frame(figure(sections, "lasso-paths").numbers).drop(columns="lambda").loc[best]
    terms = frame(figure(sections, "rad-score-features").numbers).set_index("feature")
    assert path[path != 0].to_dict() == pytest.approx(terms["per SD"].to_dict())
    assert {"signal", "weak"} <= set(terms.index) <= set(fit.model.inputs)


def test_three_models_stand_side_by_side(fit, sections):
    others = ["Rad-score alone", "covariates alone"]
    assert list(fit.model.predict(COHORT.data).compared) == others
    assert table_with(sections, "Brier score")["model"].tolist() == ["nomogram", *others]


def test_validation_cases_get_violins_and_a_test(fit):
    new = synthetic(30, seed=5, noise=40)
    score = fit.model.rad_score(new.data)
    numbers = frame(figure(validation_sections(fit.model, new), "rad-score-validation").numbers)
    expected = mannwhitneyu(score[new.outcome], score[~new.outcome]).pvalue
    assert numbers["Mann-Whitney p"][0] == pytest.approx(expected)
    assert validation_sections(fit.model, new.take(np.flatnonzero(new.outcome)[:1]))


def test_noise_seldom_makes_a_signature():
    signatures = [fit_signature(Design.of(noise(171, seed=seed)), 0) for seed in range(7)]
    assert min(len(each.screened.positions) for each in signatures) > 30
    assert np.median([len(each.selected.positions) for each in signatures]) < 5


def test_without_a_signature_the_covariates_remain():
    cohort = replace(COHORT, data=replace(COHORT.data, features=("constant",)))
    fit = fitted("lasso-nomogram", cohort, repeats=1)
    assert {"age", "class"} <= set(fit.model.inputs) <= set(cohort.data.covariates)
    found = read_off(figure(training_sections(fit), "nomogram"), cohort.data.table)
    assert found == pytest.approx(fit.model.predict(cohort.data).risk, abs=0.01)
    assert not validation_sections(fit.model, cohort)
