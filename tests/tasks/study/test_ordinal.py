import pytest

from tests.tasks.study.studies import cohort_of, refusal, with_column

STUDY = 'positive = "malignant"\ncovariates = ["age", "{0}"]\nordinal = {1}\n'


def graded(folder, name, cells, ordinal=None):
    settings = STUDY.format(name, ordinal or f'["{name}"]')
    return cohort_of(folder, with_column(name, cells), settings)


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("tirads", ["2", "3", "4a", "4B", "10"]),
        ("tirads", ["TR1", "TR2", "TR 3", "TI-RADS 4", "TR5"]),
        ("stage", ["I", "IIa", "IIb", "IV", "IX"]),
        ("bethesda", ["II", "I", "Bethesda III", "V", "VI"]),
        ("bethesda", ["benign", "non-diagnostic", "AUS/FLUS", "FN", "SFM"]),
    ],
)
def test_grades_are_put_in_order(tmp_path, name, order):
    schema = graded(tmp_path, name, order[::-1]).schema
    assert (schema.ordinal, schema.categorical) == ({name: tuple(order)}, (name,))
    assert schema.for_scoring([name]).ordinal == schema.ordinal
    assert schema.for_scoring(["age"]).ordinal == {}


def test_words_need_their_order(tmp_path):
    cells = ["High", "low", "mid", "low", None]
    assert "is not evident" in refusal(graded, tmp_path, "grade", cells)
    assert 'has "mid"' in refusal(graded, tmp_path, "grade", cells, '{ grade = ["low", "high"] }')
    cohort = graded(tmp_path, "grade", cells, '{ grade = ["low", "mid", "high"] }')
    assert cohort.schema.ordinal == {"grade": ("low", "mid", "high")}
    assert cohort.cases[0].values["grade"] == "high"
    assert 'no column "grad"' in refusal(graded, tmp_path, "grade", cells, '"grad"')
