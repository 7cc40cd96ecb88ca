import pytest

from tests.tasks.study.studies import cohort_of, refusal, save, with_column
from thyroflow.tasks.tables.outcomes import OutcomeRow, read_outcomes


def outcomes(folder, cells, settings=""):
    table = with_column("pathology", cells)
    return [c.outcome for c in cohort_of(folder, table, f'covariates = "age"\n{settings}').cases]


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        ([1, 0, "1.0", 0, None], ""),
        ([True, False, "true", "FALSE", "NA"], ""),
        ([2, 1, 2.0, 1, None], "positive = 2"),
        ([0, 1, 0, 1, None], "positive = 0"),
        ([False, True, False, True, None], "positive = false"),
        (["PTC", "Benign", "ftc", " benign", " "], 'positive = ["ptc", "FTC"]'),
        (["ptc", "cyst", "ptc", "goitre", None], 'positive = "ptc"\nnegative = ["cyst", "goitre"]'),
    ],
)
def test_labels(tmp_path, cells, settings):
    assert outcomes(tmp_path, cells, settings) == [True, False, True, False, None]


@pytest.mark.parametrize(
    ("cells", "settings", "cause"),
    [
        (["yes", "no", "yes", "no", "no"], "", 'has "no" (3), "yes" (2). Set positive'),
        ([1, 2, 1, 2, 1], "", "Set positive"),
        ([1, 0, 1, 0, 9], "", 'row 6, column pathology: "9" is neither'),
        (["a", "b", "a", "b", "b"], 'positive = "c"', 'and no "c"'),
        ([1, 1, 1, 1, None], "", "no case is negative"),
        ([0, 0, 0, 0, None], "", "no case is positive"),
        ([None] * 5, "", "is empty"),
    ],
)
def test_no_label_is_guessed(tmp_path, cells, settings, cause):
    assert cause in refusal(outcomes, tmp_path, cells, settings)


def test_a_third_value_is_an_error_that_lists_them_all(tmp_path):
    cells = ["malignant", "benign", "malignnat", "benign", "malignant"]
    message = refusal(outcomes, tmp_path, cells, 'positive = "malignant"')
    assert message.startswith('cases.csv row 4, column pathology: "malignnat"')
    assert '"malignant" (2), "benign" (2), "malignnat" (1)' in message
    assert "negative under [cohort]" in message


def test_later_outcomes(tmp_path):
    text = "Results of May\nCase ID;patient_id;Pathology\nc1;;MALIGNANT\n;007;malignant\nc3;7;\n"
    assert read_outcomes(save(tmp_path, text, "may.csv"), cohort_of(tmp_path).schema) == (
        OutcomeRow("may.csv row 3", "c1", None, True, "malignant"),
        OutcomeRow("may.csv row 4", None, "007", True, "malignant"),
        OutcomeRow("may.csv row 5", "c3", "7", None, None),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case_id,pathology\na,malignant\nb,malignnat\n", 'row 3, column pathology: "malignnat"'),
        ("who,pathology\na,benign\n", 'no column "case_id", "patient_id"'),
        ("case_id,result\na,benign\n", 'no column "pathology"'),
        ("case_id,pathology\n,benign\n", "row 2 has an outcome and no ID"),
        ("case_id,pathology\n1.23457E+11,benign\n", "a spreadsheet has turned the ID"),
        ("case_id,pathology\na,b,benign\n", "3 cells"),
    ],
)
def test_faults_of_later_outcomes(tmp_path, text, cause):
    schema = cohort_of(tmp_path).schema
    assert cause in refusal(read_outcomes, save(tmp_path, text, "may.csv"), schema)
