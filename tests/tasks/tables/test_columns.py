"""Numbers and dates: read where the file settles them, and refused where it does not."""

from datetime import date

import pytest

from tests.tasks.study.studies import COHORT, TABLE, as_csv, cohort_of, later, refusal, with_column

BY_DATE = '[holdout]\ndate = "exam"\nfrom = 2024-03-01\n'


def numbers(folder, cells, delimiter=";", settings=""):
    text = as_csv(with_column("tsh", [*cells, *[None] * (5 - len(cells))]), delimiter)
    cases = cohort_of(folder, text, COHORT + settings).cases
    return [case.values["tsh"] for case in cases[: len(cells)]]


def dates(folder, cells, settings="", name="cases.csv"):
    table = with_column("exam", [*cells, *[cells[-1]] * (5 - len(cells))])
    cases = cohort_of(folder, table, COHORT + settings + BY_DATE, name).cases
    return [case.holdout_key for case in cases[: len(cells)]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1,234", "2,345.5"], [1234, 2345.5]),
        (["1.234", "2.345,5"], [1234, 2345.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1 234,5", "1\u202f234", "1'234.5"], [1234.5, 1234, 1234.5]),
        (["−1,5", "+2", ".5", "1,5E-3", "１２"], [-1.5, 2, 0.5, 0.0015, 12]),
        (["1.5", "2,5"], [1.5, 2.5]),
    ],
)
def test_a_column_settles_its_marks(tmp_path, cells, expected):
    assert numbers(tmp_path, cells) == expected


@pytest.mark.parametrize(
    ("cells", "delimiter"),
    [(["1,234", "950"], ";"), (["1.234"], ";"), (["1,234"], ","), (["1,234", "2.5"], "\t")],
)
def test_a_column_that_reads_both_ways_is_an_error(tmp_path, cells, delimiter):
    message = refusal(numbers, tmp_path, cells, delimiter)
    assert "cases.csv row 2, column tsh" in message
    assert "1.234 or 1234" in message
    assert "decimal" in message


def test_decimal_chooses(tmp_path):
    assert numbers(tmp_path, ["1,234", "950"], settings='decimal = ","') == [1.234, 950]
    assert numbers(tmp_path, ["1,234", "950"], settings='decimal = "."') == [1234, 950]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a,46,F,1.234,Zürich", 1.234),
        ("a;46,5;F;1,234;Zürich", 1.234),
        ("a;46;F;1.234;Zürich", 1.234),
        ("a;46;F;1,234;Zürich", None),
        ("a;46,5;F;1.234;Zürich", None),
        ("a;46.5;F;1,234;Zürich", None),
    ],
)
def test_a_table_of_one_row_after_a_cohort_with_points(tmp_path, row, expected):
    text = (";" if ";" in row else ",").join(TABLE[0][:5]) + f"\n{row}\n"
    if expected is None:
        assert "could be 1.234 or 1234" in refusal(later, tmp_path, text)
    else:
        assert later(tmp_path, text)[0].values["tsh"] == expected


def test_a_table_of_one_row_after_a_cohort_with_commas(tmp_path):
    cohort, head = as_csv(TABLE, ";", ","), "patient_id;age;sex;site;tsh\na;46;F;Zürich;"
    assert later(tmp_path, f"{head}1,234", cohort)[0].values["tsh"] == 1.234
    assert "could be" in refusal(later, tmp_path, f"{head}1.234", cohort)


def test_a_table_that_contradicts_decimal_is_not_forced(tmp_path):
    text = "patient_id;age;sex;site;tsh\na;46,5;F;Zürich;1,234"
    assert "could be" in refusal(later, tmp_path, text, settings=COHORT + 'decimal = "."')


@pytest.mark.parametrize(
    "cell", ["<", "unknown", "2.5 mU/L", "45%", "inf", "1e999", "1_0", "10²", "1,2,3", "#REF!"]
)
def test_a_cell_that_is_no_number_rejects_its_case(tmp_path, cell):
    cohort = cohort_of(tmp_path, with_column("tsh", [1.5, cell, 2, 3, 4]))
    assert [bool(case.problem) for case in cohort.cases] == [False, True, False, False, False]
    assert cohort.cases[1].problem.startswith("column tsh: ")
    assert cell in cohort.cases[1].problem
    assert "tsh" not in cohort.schema.categorical


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-05", "2024/3/5", "2024. 3. 5.", "2024年3月5日", "20240305", "5 March 2024"),
        *("Mar 5, 2024", "05-Mar-24", "5th Mar 2024", "2024-03-05T23:30:00+09:00"),
        "2024-03-05 2:15 PM",
    ],
)
def test_dates_that_need_no_order(tmp_path, cell):
    assert dates(tmp_path, [cell]) == [date(2024, 3, 5)]


def test_dates_stored_as_dates(tmp_path):
    assert dates(tmp_path, [date(2024, 3, 5), 20240306], name="t.xlsx") == [
        date(2024, 3, 5),
        date(2024, 3, 6),
    ]


@pytest.mark.parametrize(
    "cells", [["05/03/2024", "25/03/2024"], ["3/5/24", "3/25/24"], ["5.3.2024", "25.3.2024 08:00"]]
)
def test_one_date_settles_its_column(tmp_path, cells):
    assert dates(tmp_path, cells) == [date(2024, 3, 5), date(2024, 3, 25)]


@pytest.mark.parametrize("cells", [["05/03/2024"], ["05/03/2024", "25/03/2024", "03/25/2024"]])
def test_day_and_month_that_cannot_be_told_apart_are_an_error(tmp_path, cells):
    message = refusal(dates, tmp_path, cells)
    assert 'row 2, column exam: "05/03/2024" could be 05 March 2024 or 03 May 2024' in message


def test_dates_chooses(tmp_path):
    assert dates(tmp_path, ["05/03/2024"], 'dates = "day-first"\n') == [date(2024, 3, 5)]
    assert dates(tmp_path, ["05/03/2024"], 'dates = "month-first"\n') == [date(2024, 5, 3)]


def test_a_short_year_in_front_is_not_taken_for_a_day(tmp_path):
    assert "first or last" in refusal(dates, tmp_path, ["24.03.05", "24.04.17", "25.01.09"])


@pytest.mark.parametrize("cell", ["2024-02-30", "23440", "spring", None])
def test_a_cohort_case_without_a_date_is_rejected(tmp_path, cell):
    table = with_column("exam", [cell, *["2024-03-05"] * 4])
    cases = cohort_of(tmp_path, table, COHORT + BY_DATE).cases
    assert cases[0].problem.startswith("column exam")
    assert not cases[1].problem
