"""The scorer on cases that it should not score. No server takes part."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import mahalanobis

from thyroflow.tasks.core.case import Origin
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.executor import SerialExecutor
from thyroflow.tasks.core.extractor import Features
from thyroflow.tasks.scoring.distance import Distance
from thyroflow.tasks.scoring.feature_words import in_words
from thyroflow.tasks.scoring.fitting import fit_scorer
from thyroflow.tasks.scoring.score import Status
from thyroflow.tasks.scoring.scorer import Scorer
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.tables.cases import read_cases

LOADINGS = np.random.default_rng(0).normal(size=(4, 120))


def patients(count, seed):
    """Synthetic. Three patients of 300, and no others, have grade 1."""
    rng = np.random.default_rng(seed)
    grade, level = rng.choice([3, 4, 5], count, p=[0.2, 0.2, 0.6]), rng.normal(size=count)
    grade[297:300] = 1
    table = pd.DataFrame(
        {
            "age": rng.normal(48, 12, count).round(),
            "size": rng.lognormal(0.3, 0.7, count).round(1),
            "ft3": (4.4 + 0.5 * level + rng.normal(0, 0.3, count)).round(2),
            "ft4": (14.5 + 2 * level).round(2),
            "solid": rng.integers(2, size=count),
            "grade": grade,
            "diagnosis": np.where(rng.random(count) < (grade - 1) / 5, "cancer", "benign"),
        }
    )
    # One patient who is ill in another way stretches both ranges over each other.
    table.loc[0, ["ft3", "ft4"]], table.loc[1, "ft4"] = (23, 59), 5
    return table.assign(patient_id=[f"{seed}-{number}" for number in range(count)])


def measured(cases, seed, shift=0.0):
    """With 120 correlated features. The last is blank in every third case."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(len(cases), 4)) @ LOADINGS + rng.normal(size=(len(cases), 120)) + shift
    x[:, 0] += [2 * bool(case.outcome) for case in cases]
    x[::3, -1] = np.nan
    rows = ({f"f{at}": value for at, value in enumerate(row)} for row in x)
    return [replace(c, features=Features(row)) for c, row in zip(cases, rows, strict=True)]


def trained(folder, graded="categorical", learner="logistic", images=False):
    patients(300, 0).to_csv(folder / "cohort.csv", index=False)
    (folder / "study.toml").write_text(
        'name = "synthetic"\nmethod = "clinical"\n[cohort]\ntable = "cohort.csv"\n'
        f'outcome = "diagnosis"\npositive = ["cancer"]\ncovariates = ["*"]\n{graded} = ["grade"]\n'
        f'[model]\nlearner = "{learner}"\nrepeats = 1\n'
    )
    study = load_study(folder / "study.toml")
    cohort = read_cohort(study)
    cases = measured(cohort.cases, 0) if images else cohort.cases
    fit = fit_scorer(study, study.extractor, cohort.schema, cases, range(300), 0, SerialExecutor())
    fit.scorer.save(folder / "scorer")
    return Scorer.load(folder / "scorer")


@pytest.fixture(scope="module")
def clinical(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("clinical"))


@pytest.fixture(scope="module")
def imaging(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("imaging"), learner="stepwise", images=True)


NEW = patients(202, 1)[2:].reset_index(drop=True)


def read(scorer, table):
    return list(read_cases(table, scorer.schema, scorer.extractor, outcome=False))


def codes(scorer, cases):
    cases = read(scorer, cases) if isinstance(cases, pd.DataFrame) else cases
    return pd.Series([score.reason_code or "scored" for score in scorer.score(cases).scores])


def test_the_distance_is_mahalanobis_s_and_a_blank_drops_its_column():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 3)) @ np.array([[1, 5, 0], [0, 5, 0], [0, 0, 0.1]]) + 7
    case, distance = np.array([8, 3, 7.05]), Distance.fit(x)
    for known in ([0, 1, 2], [0, 2]):
        exact = mahalanobis(
            case[known], np.full(len(known), 7), np.linalg.inv(np.cov(x[:, known].T))
        )
        blanked = np.where(np.isin(range(3), known), case, np.nan)
        assert distance.of(blanked[None])[0] == pytest.approx(exact, rel=0.1)


def test_like_patients_and_older_ones_are_scored(clinical):
    assert (codes(clinical, NEW) == "scored").mean() > 0.98
    assert (codes(clinical, NEW.assign(age=NEW.age + 15)) == "scored").mean() > 0.95
    (score,) = clinical.score(read(clinical, NEW[:1])).scores
    assert (score.reason, score.risk_of) == ("", "diagnosis = cancer")


@pytest.mark.parametrize(
    ("cells", "code", "words"),
    [
        ({"ft3": 14.5, "ft4": 4.4}, "unfamiliar", "ft3 is 14.5, far higher"),
        ({"solid": 1.5}, "outside_training", "only whole numbers from 0 to 1"),
        ({"solid": 0.5}, "outside_training", "solid is 0.5"),
        ({"grade": 1}, "rare_category", 'grade is "1", which fewer than 5'),
    ],
)
def test_a_case_within_every_range_can_still_abstain(clinical, cells, code, words):
    cases = read(clinical, NEW[:1].assign(**cells))
    (score,) = clinical.score(cases).scores
    assert (score.status, score.reason_code, score.risk) == ("abstained", code, None)
    assert words in score.reason and score.raw_risk is not None


def test_a_rare_grade_of_an_ordinal_column_has_the_lowest_risk(tmp_path):
    scorer = trained(tmp_path, "ordinal")
    cases = read(scorer, NEW.loc[[0] * 4].assign(grade=[1, 3, 4, 5], patient_id=list("abcd")))
    assert (np.diff([score.risk for score in scorer.score(cases).scores]) > 0.05).all()


def test_a_column_in_another_unit_takes_its_whole_table_and_no_other(clinical):
    in_mm = read(clinical, NEW.assign(size=10 * NEW["size"]))
    found = codes(clinical, in_mm)
    assert (found != "scored").all() and (found == "table_fault").mean() > 0.2
    unseen = in_mm[found.eq("table_fault").idxmax()]
    assert "size is unlike" in clinical.score(in_mm).scores[in_mm.index(unseen)].reason
    elsewhere = replace(unseen, origin=Origin("another.csv"))
    without = replace(unseen, values={**unseen.values, "size": None})
    assert list(codes(clinical, [*in_mm, elsewhere, without])[-2:]) == ["scored"] * 2


def test_a_few_slips_or_one_patient_s_nodules_are_no_fault_of_the_table(clinical):
    slips = NEW.assign(size=NEW["size"].mask(NEW.index < 10, 90))
    assert "table_fault" not in set(codes(clinical, slips))
    own = read(clinical, slips[6:14])
    own[:4] = [replace(case, patient_id="one") for case in own[:4]]
    assert list(codes(clinical, own)[4:]) == ["scored"] * 4


def test_an_image_is_judged_on_all_that_was_measured(imaging):
    cases, unread = read(imaging, NEW), [f"f{n}" not in imaging.model.inputs for n in range(120)]
    usual = imaging.score(measured(cases, 1)).scores
    assert np.mean([score.risk is None for score in usual]) < 0.04
    assert {score.reason for score in usual if score.risk} == {""}
    strange = measured(cases[:40], 2, shift=2.0 * np.array(unread))
    assert set(codes(imaging, strange)) == {"unfamiliar"}
    # Wrong files among ordinary ones say nothing against those.
    assert (codes(imaging, [*strange, *measured(cases[40:], 1)])[40:] == "scored").mean() > 0.95
    all_off = codes(imaging, measured(cases, 3, shift=1.0 * np.array(unread)))
    assert set(all_off) == {"unfamiliar", "table_fault"}


def test_a_version_without_applicability_scores_them_as_before(clinical):
    before = replace(clinical, applicability=None)
    assert clinical.has_applicability and not before.has_applicability
    assert list(codes(before, NEW[:1].assign(ft3=14.5, ft4=4.4, solid=1.5))) == ["scored"]
    assert "table_fault" not in set(codes(before, NEW.assign(size=10 * NEW["size"])))


def test_a_case_that_is_lost_in_prediction_is_rejected_for_another_try(clinical):
    def predict(model, data):
        found = model.predict(data)
        return replace(found, risk=found.risk * [1, np.nan], lost=np.array([False, True]))

    cases = read(clinical, NEW[:3].astype({"age": str}).assign(age=["many", "40", "50"]))
    _, kept, lost = clinical.score(cases, predict).scores
    assert (kept.status, lost.status) == (Status.SCORED, Status.REJECTED)
    assert lost.reason_code is ReasonCode.WORKER_FAILURE


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("calcification_area_sd_mm2", "bright foci: area spread (mm²)"),
        ("nc_value_sd_ratio", "nucleus over cytoplasm: brightness spread ratio"),
        ("boundary_rim_top_brightness", "boundary: brightness of the rim ring, top"),
        (
            "echo_grain2_skewness_less_surround",
            "interior: speckle skewness at scale 2, against outside",
        ),
        ("venous_original_shape_Maximum3DDiameter", "venous, shape: maximum 3d diameter"),
        ("wavelet-HLL_glrlm_RunEntropy", "texture of runs: run entropy (wavelet HLL)"),
    ],
)
def test_features_are_named_in_words_and_covariates_as_the_user_names_them(name, words):
    assert (in_words(name, [name]), in_words(name, [])) == (words, name)
