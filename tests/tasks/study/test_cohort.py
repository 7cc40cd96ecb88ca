import numpy as np
import pandas as pd
import pytest

from tests.tasks.study.studies import (
    COHORT,
    HEADER,
    ROWS,
    TABLE,
    Imaging,
    as_csv,
    cohort_of,
    essence,
    later,
    refusal,
    save,
    study_of,
    with_column,
)
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.methods.clinical import Clinical
from thyroflow.tasks.study.cohort import read_cohort, suspects
from thyroflow.tasks.study.resolve import scoring_schema
from thyroflow.tasks.tables.cases import case_from_cells, read_cases
from thyroflow.tasks.tables.schema import TableSchema

POSITIVE = 'positive = "malignant"\n'
BLOOD = with_column("lym", [2, 4, 0, None, 1], with_column("neu", [3, 5, 1, 2, 6]))
NLR = '[cohort.ratios]\nnlr = ["neu", "lym"]\n'


class Adding(Learner):
    add: tuple[str, ...] = ()
    groups: str | None = None

    def added_columns(self):
        return self.add

    def groups_column(self):
        return self.groups

    def fit(self, training, executor):
        raise NotImplementedError


def renamed(old, new, table=TABLE):
    return [[new if header == old else header for header in table[0]], *table[1:]]


def large(**columns):
    frame = pd.DataFrame({"patient_id": range(60), "pathology": [0, 1] * 30, **columns})
    return frame.to_csv(index=False)


def test_generated_ids_outlast_sorting_growth_outcomes_and_covariates(tmp_path):
    before = {case.patient_id: case.case_id for case in cohort_of(tmp_path).cases}
    changed = with_column("pathology", ["benign", "malignant", None, "benign", "benign"])
    table = [HEADER, ["new", 20, "F", 1.5, "Bern", "benign"], *changed[:0:-1]]
    after = cohort_of(tmp_path / "elsewhere", table, POSITIVE + 'covariates = "age"').cases
    assert {case.patient_id: case.case_id for case in after[1:]} == before
    assert before["007"].startswith("007-")


def test_generated_ids_stay_when_a_new_row_settles_the_dates(tmp_path):
    table = with_column("seen", ["01/02/2024"] * 4 + ["25/02/2024"])
    assert later(tmp_path, table[:2])[0].case_id == later(tmp_path, table)[0].case_id


def test_nodules_of_one_patient_get_their_own_ids(tmp_path):
    other = [*ROWS[0][:3], 1.678, *ROWS[0][4:]]
    ids = [case.case_id for case in cohort_of(tmp_path, [*TABLE, ROWS[0], ROWS[0], other]).cases]
    assert ids[5:7] == [f"{ids[0]}-2", f"{ids[0]}-3"]
    assert not ids[7].startswith(ids[0])


def test_a_cohort_needs_patients(tmp_path):
    assert 'no column "patient_id"' in refusal(cohort_of, tmp_path, renamed("patient_id", "MRN"))
    by_case = renamed("patient_id", "case_id")
    assert "one_case_per_patient" in refusal(cohort_of, tmp_path, by_case)
    case = cohort_of(tmp_path, by_case, COHORT + "one_case_per_patient = true").cases[0]
    assert (case.case_id, case.patient_id) == ("007", "007")


def test_a_repeated_case_id_is_an_error(tmp_path):
    message = refusal(cohort_of, tmp_path, with_column("case_id", "abcbe"))
    assert 'cases.csv row 5, column case_id: "b" is also in row 3' in message


@pytest.mark.parametrize("name", ["case_id", "patient_id"])
def test_an_empty_id_rejects_its_case(tmp_path, name):
    cohort = cohort_of(tmp_path, with_column(name, ["a", "", "", "d", "e"]))
    assert [bool(case.problem) for case in cohort.cases] == [False, True, True, False, False]
    assert len({case.case_id for case in cohort.cases}) == 5
    assert case_from_cells(cohort.cases[1].cells, "", cohort.schema, Clinical(), None).problem


def test_mapped_columns_also_answer_to_their_names_later(tmp_path):
    table = renamed("age", "Alter", renamed("patient_id", "MRN"))
    settings = COHORT + '[cohort.columns]\npatient_id = "mrn"\nage = "Alter"'
    expected = essence(cohort_of(tmp_path).cases)
    assert essence(cohort_of(tmp_path, table, settings).cases) == expected
    assert essence(later(tmp_path, TABLE, table, settings, outcome=True)) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('covariates = ["agee", "bmi"]', 'no column "agee", "bmi". Did you mean "age"?'),
        ('covariates = "f_*"', '"f_*" matches no column'),
        ('covariates = "age"\ncategorical = "sexx"', 'no column "sexx", which categorical'),
        ('covariates = "age"\ncolumns = { patient_id = "MRN" }', 'no column "MRN"'),
        ('covariates = "age"\ncolumns = { caseid = "site" }', 'Did you mean "case_id"?'),
        ('covariates = "age"\neligible = { sex = "x" }', "no eligible case"),
        ('covariates = "age"\neligible = { sex = "M" }', "no eligible case is positive"),
        ('covariates = "age"\n[holdout]\ncolumn = "site"\nvalues = "Bern"', 'has no "Bern"'),
        ('covariates = "age"\nstrata = "sex"\n[thresholds]\nfixed = { W = 0.5 }', 'has no "W"'),
    ],
)
def test_settings_that_the_table_does_not_bear_out(tmp_path, settings, cause):
    assert cause in refusal(cohort_of, tmp_path, TABLE, POSITIVE + settings)


def test_wildcards_pass_over_what_must_not_reach_a_model(tmp_path):
    table = renamed("patient_id", "MRN")
    extra = {"image": "a.png", "exam": "2024-01-01", "size [mm]": 3, "empty": None, "grade": 1}
    for name, cell in extra.items():
        table = with_column(name, [cell] * 5, table)
    settings = POSITIVE + (
        'covariates = ["size [*]", "*"]\ncolumns = { patient_id = "MRN" }\n'
        '[holdout]\ndate = "exam"\nfrom = 2024-01-01'
    )
    learner = Adding(add=("tsh",), groups="grade")
    schema = cohort_of(tmp_path, table, settings, extractor=Imaging(), learner=learner).schema
    assert schema.covariates == ("size [mm]", "age", "sex", "site")
    assert schema.added == ("tsh",)


def test_an_image_is_no_covariate(tmp_path):
    table, settings = with_column("image", "abcde"), POSITIVE + 'covariates = "image"'
    message = refusal(cohort_of, tmp_path, table, settings, extractor=Imaging())
    assert "must not reach a model" in message


@pytest.mark.parametrize(
    ("cells", "is_category"),
    [
        ([3, "4a", "4b", 5, 3] * 12, True),
        (["none", "none", "micro", 0] * 15, True),
        (["<0.01"] * 45 + list(range(15)), False),
        (["<1", "<1", "<1", 2] * 15, False),
        ([1, 2, 3, "unknown"] * 15, False),
    ],
)
def test_numbers_or_categories(tmp_path, cells, is_category):
    schema = cohort_of(tmp_path, large(x=cells), 'covariates = "x"').schema
    assert ("x" in schema.categorical) == is_category


def test_names_and_numbers_with_units_are_not_categories(tmp_path):
    names = large(who=[f"name {number}" for number in range(60)])
    assert "60 different values" in refusal(cohort_of, tmp_path, names, 'covariates = "*"')
    sizes = large(size=[f"{size} {unit}" for size in range(10) for unit in ("mm", "cm")] * 3)
    assert 'units, such as "9 mm", "9 cm"' in refusal(
        cohort_of, tmp_path, sizes, 'covariates = "*"'
    )
    assert cohort_of(tmp_path, sizes, 'covariates = "*"\ncategorical = "size"').schema.categorical


def test_categories_keep_the_cohorts_spelling_and_unseen_ones_their_own(tmp_path):
    cohort = with_column("tirads", [3, 4, "4.0", 5, 3])
    settings = POSITIVE + 'covariates = ["sex", "tirads"]\ncategorical = "tirads"'
    cases = later(tmp_path, "patient_id;sex;tirads\na;f;4,0\nb;Other;6\n", cohort, settings)
    assert [case.values for case in cases] == [
        {"sex": "F", "tirads": "4"},
        {"sex": "Other", "tirads": "6"},
    ]


def test_ratios(tmp_path):
    cohort = cohort_of(tmp_path, BLOOD, COHORT + NLR)
    assert cohort.schema.covariates == ("age", "sex", "tsh", "site", "nlr")
    assert [case.values["nlr"] for case in cohort.cases] == [1.5, 1.25, None, None, 6]
    assert [bool(case.problem) for case in cohort.cases] == [False, False, True, False, False]
    assert "column lym: nlr cannot be divided by 0" in cohort.cases[2].problem


def test_a_ratio_that_a_candidate_adds_is_no_covariate(tmp_path):
    learner = Adding(add=("nlr", "age"))
    schema = cohort_of(tmp_path, BLOOD, COHORT + NLR, learner=learner).schema
    assert (schema.covariates, schema.added) == (("age", "sex", "tsh", "site"), ("nlr",))


def test_an_added_name_may_be_a_feature_only_where_features_are_extracted(tmp_path):
    table, learner = with_column("image", "abcde"), Adding(add=("area",))
    assert cohort_of(tmp_path, table, learner=learner, extractor=Imaging()).schema.added == ()
    assert 'no column "area"' in refusal(cohort_of, tmp_path, table, learner=learner)


def test_eligibility(tmp_path):
    settings = COHORT + 'eligible = { tsh = { min = 1.677, max = 2.5 }, sex = ["f", "m"] }'
    assert [case.ineligible for case in cohort_of(tmp_path, TABLE, settings).cases] == [
        None,
        None,
        "tsh is 0.45, and the study covers only at least 1.677 and at most 2.5.",
        "tsh is empty, and the study covers only at least 1.677 and at most 2.5.",
        "tsh is 12, and the study covers only at least 1.677 and at most 2.5.",
    ]
    (case,) = later(tmp_path, [HEADER, ["a", 4, "F", "high", "Bern", None]], settings=settings)
    assert case.problem and not case.ineligible


def test_an_eligible_label_that_no_case_has_is_noted(tmp_path):
    settings = COHORT + 'eligible = { sex = ["F", "male"] }'
    assert 'No case has sex "male"' in cohort_of(tmp_path, TABLE, settings).notes[0]


def test_strata(tmp_path):
    cut = COHORT + 'strata = { column = "tsh", cuts = [2.5, 1] }'
    cases = cohort_of(tmp_path, TABLE, cut).cases
    assert [case.stratum for case in cases] == ["1-<2.5", "≥2.5", "<1", None, "≥2.5"]
    assert "tsh is empty" in cases[3].ineligible
    new = with_column("site", ["ZÜRICH"] * 5)
    assert later(tmp_path, new, settings=COHORT + 'strata = "site"')[0].stratum == "Zürich"


def test_a_scoring_table_needs_only_what_the_model_reads(tmp_path):
    rules = 'eligible = { age = { max = 70 } }\n[holdout]\ncolumn = "site"\nvalues = "genève"\n'
    cohort = cohort_of(tmp_path, BLOOD, COHORT + rules + NLR, learner=Adding(groups="sex"))
    assert (cohort.cases[1].holdout_key, cohort.cases[1].group) == ("Genève", "M")
    stored = TableSchema.model_validate_json(cohort.schema.model_dump_json())
    assert stored == cohort.schema
    assert not any(word in stored.model_dump_json() for word in ("007", "P-5", str(tmp_path)))
    new = save(tmp_path, "patient_id,neu,lym,age\na,3,2,71\n", "new.csv")
    (case,) = read_cases(new, stored.for_scoring(["nlr"]), Clinical(), outcome=False)
    assert (case.values, case.problem) == ({"nlr": 1.5}, None)
    assert case.ineligible.startswith("age is 71")
    assert 'no column "sex", "tsh", "site"' in refusal(
        read_cases, new, stored, Clinical(), outcome=False
    )


def test_the_outcome_of_a_later_table_is_ignored_unless_asked_for(tmp_path):
    pending = with_column("pathology", ["pending"] * 5)
    assert all(c.outcome is None and "pathology" not in c.cells for c in later(tmp_path, pending))
    assert '"pending" is neither' in refusal(later, tmp_path, pending, outcome=True)
    assert "no column" in refusal(later, tmp_path, [row[:-1] for row in TABLE], outcome=True)


def test_cells_read_again_give_the_same_case(tmp_path):
    cohort = cohort_of(tmp_path, as_csv(BLOOD, ";", ","), COHORT + 'decimal = ","\n' + NLR)
    for case in cohort.cases:
        again = case_from_cells(case.cells, case.place, cohort.schema, Clinical(), case.outcome)
        assert again == case


def test_cells_read_again_under_a_newer_layout(tmp_path):
    (old, *_) = later(tmp_path, as_csv(TABLE, ";", ","), settings=POSITIVE + 'covariates = "age"')
    newer = cohort_of(tmp_path).schema
    assert case_from_cells(old.cells, "", newer, Clinical(), True).values["tsh"] == 1.677
    wider = cohort_of(tmp_path, BLOOD, COHORT + NLR).schema
    case = case_from_cells(old.cells, "scored earlier", wider, Clinical(), True)
    assert 'no column "neu", "lym"' in case.problem
    assert (case.case_id, case.place, case.outcome) == (old.case_id, "scored earlier", True)


def test_a_doubtful_cell_stays_doubtful_when_read_again(tmp_path):
    text = "patient_id;age;sex;site;tsh\na;46,5;F;Bern;1.234"
    (old,) = later(tmp_path, text, settings=POSITIVE + 'covariates = "age"')
    again = case_from_cells(old.cells, "", cohort_of(tmp_path).schema, Clinical(), None)
    assert "1.234 or 1234" in again.problem


def test_suspects(tmp_path):
    rng, outcome = np.random.default_rng(0), np.array([0, 1] * 30)
    table = large(
        copy=np.r_[1, outcome[1:]],
        stage=np.where(outcome, rng.choice(["I", "II"], 60), "none"),
        invasion=np.where(outcome, rng.random(60), np.nan),
        falling=rng.random(60) - outcome,
        strong=rng.normal(size=60) + 1.5 * outcome,
        ward=rng.integers(0, 25, 60).astype(str).astype(object) + "-ward",
    )
    found = suspects(cohort_of(tmp_path, table, 'covariates = "*"'))
    assert [line.split()[0] for line in found] == ["copy", "falling", "invasion", "stage"]
    assert "whether it is empty" in found[2]


def test_a_thousand_columns(tmp_path):
    table = large(**{f"f{n}": np.arange(60) * n / 8 for n in range(1000)})
    cohort = cohort_of(tmp_path, table, 'covariates = "f*"')
    assert len(cohort.schema.covariates) == 1000
    assert cohort.cases[59].values["f999"] == 59 * 999 / 8


def test_real_patients(tmp_path, data):
    table = save(tmp_path, (data / "clinical-xi2022" / "thyroid_clean.csv").read_bytes())
    settings = 'covariates = "*"\ncolumns = { patient_id = "id", pathology = "mal" }'
    cohort = read_cohort(study_of(table, settings))
    assert len({case.case_id for case in cohort.cases}) == 1232
    assert len({case.patient_id for case in cohort.cases}) == 724
    assert sum(case.outcome for case in cohort.cases) == 819
    expected = pd.read_csv(table).drop(columns=["id", "mal"]).astype(float)
    found = pd.DataFrame([case.values for case in cohort.cases])
    pd.testing.assert_frame_equal(found, expected, check_like=True)
    assert suspects(cohort) == []


def test_a_later_table_is_read_in_todays_encoding_or_else_the_cohorts(tmp_path):
    text = "patient_id,sex,pathology\na,남,1\nb,여,0\n"
    table = save(tmp_path, text.encode("cp949"))
    plain = study_of(table, 'covariates = "sex"')
    korean = study_of(table, 'covariates = "sex"\nencoding = "CP949"')
    stated = read_cohort(korean).schema
    earlier = TableSchema.model_validate(stated.model_dump(exclude={"encoding"}))
    for schema in (scoring_schema(stated, plain), scoring_schema(earlier, korean)):
        cases = read_cases(table, schema, plain.extractor, outcome=False)
        assert [case.values["sex"] for case in cases] == ["남", "여"]
    message = refusal(read_cases, table, earlier, plain.extractor, outcome=False)
    assert "row 2, column sex" in message and "set encoding under [cohort]" in message


@pytest.mark.parametrize("name", ["korean-windows", "base64"])
def test_an_unknown_encoding_is_refused(tmp_path, name):
    message = refusal(cohort_of, tmp_path, settings=f'{COHORT}encoding = "{name}"')
    assert f'[cohort] encoding: "{name}" is not an encoding' in message


def test_views_of_a_nodule(tmp_path):
    table = with_column(
        "Nodule ID", ["01", "01", "1", "NA", "1"], with_column("patient_id", "aaaab")
    )
    cohort = cohort_of(tmp_path, table, POSITIVE + 'covariates = "*"')
    assert cohort.schema.covariates == ("age", "sex", "site", "tsh")
    assert [case.cells["nodule_id"] for case in cohort.cases] == ["01", "01", "1", "", "1"]
    assert ["different outcomes" in (c.problem or "") for c in cohort.cases] == [1, 1, 0, 0, 0]
    third = cohort.cases[2]
    assert case_from_cells(third.cells, third.place, cohort.schema, Clinical(), True) == third
    assert "is an ID" in refusal(cohort_of, tmp_path, table, POSITIVE + 'covariates = "nodule_id"')


def test_the_reports_columns_are_kept_and_reach_no_model(tmp_path):
    settings = POSITIVE + 'covariates = "age"\n[report]\ncompare = { tsh = 2 }\nsubgroups = '
    case = cohort_of(tmp_path, TABLE, settings + '"sex"').cases[0]
    assert (case.values, case.cells["tsh"], case.cells["sex"]) == ({"age": 46}, "1.677", "F")
    assert 'no column "ward"' in refusal(cohort_of, tmp_path, TABLE, settings + '"ward"')
    assert "is an ID" in refusal(cohort_of, tmp_path, TABLE, settings + '"patient_id"')
