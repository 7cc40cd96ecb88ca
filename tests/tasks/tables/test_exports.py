"""Tables as laboratories, registries and statistics programs export them."""

import math
import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from tests.tasks.study.studies import (
    COHORT,
    HEADER,
    ROWS,
    TABLE,
    Imaging,
    as_csv,
    as_workbook,
    cohort_of,
    essence,
    later,
    refusal,
    save,
    study_of,
    with_column,
)
from thyroflow.tasks.methods.clinical import Clinical
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.tables import limits
from thyroflow.tasks.tables.cases import case_from_cells, read_cases
from thyroflow.tasks.tables.table import read_table

BY_DATE = '[holdout]\ndate = "exam"\nfrom = 2024-03-01\n'


def values(cases, name="tsh"):
    return [case.values[name] for case in cases]


def read_again(cohort):
    return tuple(
        case_from_cells(case.cells, case.place, cohort.schema, Clinical(), case.outcome)
        for case in cohort.cases
    )


def test_bounds_are_read_as_the_bound_and_noted(tmp_path):
    table = with_column("tsh", ["<0,01", "> 1300", "≤1,234", "＜0,01", "2,5"])
    cohort = cohort_of(tmp_path, as_csv(table, ";"))
    assert values(cohort.cases) == [0.01, 1300, 1.234, 0.01, 2.5]
    assert not any(case.problem for case in cohort.cases)
    assert cohort.notes[0].endswith("read as the bound: tsh (4 of 5, such as <0.01).")
    assert read_again(cohort) == cohort.cases
    assert "could be 1.3 or 1300" in refusal(
        cohort_of, tmp_path, with_column("tsh", [">1,300", 1, 2, 3, 4])
    )


def test_a_bound_lies_on_its_own_side_of_a_limit_or_cut(tmp_path):
    table = with_column("tsh", ["<2", "≤2", 2, "<1", ">9"])
    rules = 'strata = { column = "tsh", cuts = 2 }\neligible = { tsh = { min = 1, max = 9 } }'
    cases = cohort_of(tmp_path, table, COHORT + rules).cases
    assert [case.stratum for case in cases[:3]] == ["<2", "≥2", "≥2"]
    assert [bool(case.ineligible) for case in cases] == [False, False, False, True, True]
    assert cases[3].ineligible.startswith('tsh is "<1"')


def test_a_scale_is_never_a_bound_or_a_missing_code(tmp_path):
    table = with_column(
        "pixel_mm", ["<0.1", "0.1 mm", "0.1 cm", 46, 1], with_column("image", "abcde")
    )
    cases = cohort_of(tmp_path, table, COHORT + "missing = 46", extractor=Imaging()).cases
    assert [case.numbers.get("pixel_mm") for case in cases] == [None, 0.1, None, 46, 1]
    assert "is a bound" in cases[0].problem and "not a number in mm" in cases[2].problem


@pytest.mark.parametrize("mark", ["?", "?????", ".", ".a", ".Z", "._", "#NULL!", "<NA>"])
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_the_blanks_of_statistics_programs(tmp_path, mark, name):
    marked = [[mark if cell is None else cell for cell in row] for row in TABLE]
    assert essence(cohort_of(tmp_path, marked, name=name).cases) == essence(
        cohort_of(tmp_path).cases
    )


def test_a_version_that_learnt_a_mark_as_a_category_keeps_it(tmp_path):
    schema = cohort_of(tmp_path).schema
    old = schema.model_copy(update={"spellings": schema.spellings | {"sex": ("?", "F", "M")}})
    table = save(tmp_path, with_column("sex", "?FMFM"))
    assert read_cases(table, old, Clinical(), outcome=False)[0].values["sex"] == "?"


def sized(sizes):
    rows = [[row, size, row % 2] for row, size in enumerate(sizes)]
    return [["patient_id", "size", "pathology"], *rows]


SIZES = list(np.random.default_rng(0).gamma(3, 6, 200).round(1))
ANTIBODIES = list(np.random.default_rng(0).lognormal(4, 1.8, 200).round())


@pytest.mark.parametrize(
    ("real", "code", "count"),
    [
        *((SIZES, code, count) for code in (999, -99, 9999, -9) for count in (1, 30)),
        *((SIZES, code, 30) for code in (-1, 99, 888, 999.9)),
        (ANTIBODIES, 999, 30),
        ([0, 1, 2] * 60, 9, 8),
    ],
    ids=lambda each: "" if isinstance(each, list) else each,
)
def test_a_code_is_an_error_until_it_is_listed_or_called_real(tmp_path, real, code, count):
    table, settings = sized([*real, *[code] * count]), 'covariates = "size"\n'
    message = refusal(cohort_of, tmp_path, table, settings)
    assert f"row {len(real) + 2}, column size: {code} stands out" in message
    missing, kept = (part.split("}")[0] + "}" for part in message.split(", set ")[1:])
    twin = cohort_of(tmp_path, sized([*real, *[None] * count]), settings)
    assert cohort_of(tmp_path, table, settings + missing).cases == twin.cases
    assert cohort_of(tmp_path, table, settings + kept).cases[-1].values == {"size": code}


@pytest.mark.parametrize(
    "sizes",
    [
        [*range(18, 92), 99],
        [*range(90, 101)] * 9,
        [-1, 0, 1] * 30,
        [*range(1, 11)] * 9,
        [*ANTIBODIES, 999],
        [*SIZES, *[">999"] * 20],
        [*range(-120, 60)],
    ],
    ids=range(7),
)
def test_ordinary_values_are_no_codes(tmp_path, sizes):
    assert None not in values(
        cohort_of(tmp_path, sized(sizes), 'covariates = "size"').cases, "size"
    )


def test_one_code_does_not_hide_another(tmp_path):
    table, settings = sized([*SIZES, 999, 9999]), 'covariates = "size"\nreal = 9999'
    assert ": 999 stands out" in refusal(cohort_of, tmp_path, table, settings)


def test_missing_holds_for_later_tables_and_never_for_ids(tmp_path):
    new = [HEADER, ["999", "999.0", "Unknown", 999, "Bern", "unknown"]]
    (case,) = later(tmp_path, new, settings=COHORT + 'missing = [999, "unknown"]', outcome=True)
    assert (case.patient_id, case.outcome, case.problem) == ("999", None, None)
    assert case.values == {"age": None, "sex": None, "tsh": None, "site": "Bern"}
    assert 'no column "tssh"' in refusal(cohort_of, tmp_path, TABLE, COHORT + "missing.tssh = 9")


def test_logarithms(tmp_path):
    table = with_column("tsh", [1, "<0.01", 0, None, 100])
    cohort = cohort_of(tmp_path, table, COHORT + 'log = ["TSH", "r"]\nratios.r = ["age", "age"]')
    assert cohort.schema.covariates == ("age", "sex", "log(tsh)", "site", "log(r)")
    assert values(cohort.cases, "log(tsh)") == [0, math.log(0.01), None, None, math.log(100)]
    assert "column tsh: 0 has no logarithm" in cohort.cases[2].problem
    assert read_again(cohort) == cohort.cases
    assert cohort.schema.for_scoring(["log(tsh)", "log(r)"]).needed == ("tsh", "age")
    assert "no logarithm" in refusal(cohort_of, tmp_path, TABLE, COHORT + 'log = "sex"')
    assert "no covariate" in refusal(cohort_of, tmp_path, TABLE, COHORT + 'log = "pathology"')


@pytest.mark.parametrize("unit", [" mU/L", "%", " µIU/ml", "mm", " ×10⁹/L", " kg/m²"])
def test_a_column_in_one_unit(tmp_path, unit):
    table = with_column("tsh", [f"1.5{unit}", f"<0.01{unit}", f"45{unit}", None, f"12{unit}"])
    cohort = cohort_of(tmp_path, table)
    assert values(cohort.cases) == [1.5, 0.01, 45, None, 12]
    assert read_again(cohort) == cohort.cases
    cases = later(tmp_path, with_column("tsh", [f"2{unit.upper()}", 3, "4 cm", 5, 6]), table)
    assert values(cases)[:3] == [2, 3, None]
    assert '"4 cm" is not a number in' in cases[2].problem


def test_a_unit_that_the_cohort_did_not_state_is_not_guessed(tmp_path):
    cohort = with_column("size_mm", range(5))
    new = with_column(
        "size_mm", ["4 mm", "4 cm", 1, 1, 1], with_column("age", [1, 1, "6 months", 1, 1])
    )
    cases = later(tmp_path, new, cohort, 'positive = "malignant"\ncovariates = ["age", "size_mm"]')
    assert [bool(case.problem) for case in cases] == [False, True, True, False, False]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("first", [None, "Units", "-"])
def test_a_row_of_units(tmp_path, name, first):
    table = [HEADER, [first, "years", "M/F", "[mU/L]", None, None], *ROWS]
    cohort = cohort_of(tmp_path, table, name=name)
    assert essence(cohort.cases) == essence(cohort_of(tmp_path).cases)
    assert cohort.schema.units == {"age": "years", "tsh": "mU/L"}
    assert len(later(tmp_path, [HEADER, [first, "-", None, "-", None, None], *ROWS])) == 5
    other = save(tmp_path, [HEADER, [first, "months"], *ROWS], "new.xlsx")
    message = refusal(read_cases, other, cohort.schema, Clinical(), outcome=False)
    assert "column age is in months, and the study has it in years" in message


def test_a_first_case_with_no_number_is_no_row_of_units(tmp_path):
    assert len(later(tmp_path, [HEADER, ["a", "y", "M", None, None, None], *ROWS])) == 6


def test_day_numbers(tmp_path):
    table = with_column("exam", [45356, 45356.75, "2024-03-05", 45356, 45356])
    for name in ("t.csv", "t.xlsx"):
        cases = cohort_of(tmp_path, table, COHORT + BY_DATE, name).cases
        assert {case.holdout_key for case in cases} == {date(2024, 3, 5)}
    book = as_workbook(with_column("exam", [43894] * 5))
    book.epoch = CALENDAR_MAC_1904
    case = cohort_of(tmp_path, book, COHORT + BY_DATE, "t.xlsx").cases[0]
    assert case.holdout_key == date(2024, 3, 5)


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_last_cases_whose_first_cell_sounds_like_a_total(tmp_path, name):
    place = ["left", "total", "Median", "sum", "median"]
    table = [[cell, *row] for cell, row in zip(["place", *place], TABLE, strict=True)]
    cases = later(tmp_path, [*table, ["Mean", None, 54.4, None, 4.2, None, None]], name=name)
    assert [case.patient_id for case in cases] == [row[0] for row in ROWS]
    assert len(later(tmp_path, [*TABLE, ["Sum", 40, "F", 1, "Bern", None]], name=name)) == 6


@pytest.mark.parametrize(
    ("piece", "cause"),
    [(b"1,", "line 2 has 4,"), (b"1\n", "or more rows"), (b"\n\n", "or more rows")],
)
def test_a_huge_file_is_refused_before_it_is_held(tmp_path, piece, cause):
    path = save(tmp_path, b"patient_id,age\n" + piece * 15_000_000)
    tracemalloc.start()
    message = refusal(read_table, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cause in message and peak < 5_000_000


def test_a_long_cell_is_not_blamed_on_a_quotation_mark(tmp_path):
    table = save(tmp_path, with_column("remark", ["", "x" * 200_000, "", "", ""]))
    assert "row 3 has a cell of over" in refusal(read_table, table)


def test_a_text_that_parquet_stores_once_counts_for_each_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    frame = pd.DataFrame({"patient_id": range(500), "remark": "x" * 1000})
    assert "unpacked, has 50" in refusal(
        read_table, save(tmp_path, frame.to_parquet(), "t.parquet")
    )


def test_lists_in_parquet_count_by_their_items(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PLACES", 1000)
    frame = pd.DataFrame({"patient_id": [1], "zeros": [[0] * 2000]})
    assert "2,001 or more cells" in refusal(
        read_table, save(tmp_path, frame.to_parquet(), "t.parquet")
    )


REDCAP = """record_id,redcap_repeat_instrument,redcap_repeat_instance,age,size,tsh,pathology
a,,,46,,,
a,nodule,1,,12,,1
a,nodule,2,,,,0
a,labs,1,,,1.5,
b,,,61,,,
c,nodule,1,,7,,0
c,,,35,,,
c,labs,1,,,2.5,
"""
RECORDS = 'columns.patient_id = "record_id"\ncovariates = '


def test_redcap_gives_a_case_for_each_instance_of_a_form(tmp_path):
    labelled = REDCAP.replace("redcap_repeat_", "Repeat ").replace("record_id", "Record ID")
    for text in (REDCAP, labelled):
        cohort = cohort_of(tmp_path, text, RECORDS + '["age", "size", "tsh"]')
        assert [(c.patient_id, c.place[-1], *c.values.values()) for c in cohort.cases] == [
            ("a", "3", 46, 12, 1.5),
            ("a", "4", 46, None, 1.5),
            ("c", "7", 35, 7, 2.5),
        ]
        assert cohort.notes[0].endswith("Records that have none are left out: 1.")


def test_redcap_forms_that_cannot_be_paired(tmp_path):
    text = REDCAP + "c,labs,2,,,3.5,\n"
    assert len(cohort_of(tmp_path, text, RECORDS + '["age", "size"]').cases) == 3
    assert "repeating forms" in refusal(cohort_of, tmp_path, text, RECORDS + '["size", "tsh"]')
    twice = read_cohort(study_of(save(tmp_path, REDCAP + "c,,,36,,,\n"), RECORDS + '"age"'))
    assert "several values of age" in twice.cases[2].problem
