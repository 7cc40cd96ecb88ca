import re
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.tasks.study.studies import as_csv, essence, save
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.methods.clinical import Clinical
from thyroflow.tasks.tables import delimited
from thyroflow.tasks.tables.cases import case_from_cells, read_cases
from thyroflow.tasks.tables.cells import all_spelt, spelt
from thyroflow.tasks.tables.output import OUTPUT_SUFFIXES, write_table
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import read_table

LAYOUT = TableSchema(outcome="y", covariates=("x", "c"), categorical=("c",))
HEADER = ["patient_id", "x", "c", "seen"]

ids = st.text("07aZé결=+-@'\",; <", min_size=1, max_size=6).filter(lambda id: id == id.strip())
numbers = st.builds(
    lambda n, places: n / 10**places, st.integers(-(10**7), 10**7), st.integers(0, 4)
)
rows = st.lists(
    st.tuples(
        st.text("07aZé결", min_size=1, max_size=4),
        st.none() | numbers,
        st.sampled_from(["left", "right, upper", "4", None]),
        st.dates(date(1990, 1, 1), date(2030, 1, 1)),
    ).map(list),
    min_size=1,
    max_size=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read(source):
    return read_cases(source, LAYOUT, Clinical(), outcome=False)


@given(rows, st.sampled_from(",;\t"), st.sampled_from(".,"), st.sampled_from(["utf-8", "utf-16"]))
def test_a_text_table_is_read_right_or_called_ambiguous(folder, rows, delimiter, mark, encoding):
    path = save(folder, as_csv([HEADER, *rows], delimiter, mark).encode(encoding))
    try:
        cases = read(path)
    except InputError as error:
        assert re.search(r'"-?\d{1,3}[.,]\d{3}" could be', str(error))
    else:
        assert [[c.patient_id, *c.values.values()] for c in cases] == [row[:3] for row in rows]
        assert essence(cases) == essence(read(pd.DataFrame(rows, columns=HEADER)))


@given(rows)
def test_a_workbook_has_the_cells_of_its_csv_twin(folder, rows):
    twins = (read(save(folder, [HEADER, *rows], name)) for name in ("t.csv", "t.xlsx"))
    first, second = ([case.cells for case in cases] for cases in twins)
    assert first == second


@given(rows, st.randoms())
def test_order_changes_no_id_and_cells_give_the_case_again(rows, random):
    frame = pd.DataFrame(rows, columns=HEADER)
    shuffled = frame.sample(frac=1, random_state=random.randrange(99))[random.sample(HEADER, 4)]
    cases = read(frame)
    assert {c.case_id: c.cells for c in cases} == {c.case_id: c.cells for c in read(shuffled)}
    assert len({case.case_id for case in cases}) == len(rows)
    assert all(case_from_cells(c.cells, c.place, LAYOUT, Clinical(), None) == c for c in cases)


@given(st.lists(ids, min_size=1, max_size=5), st.sampled_from(OUTPUT_SUFFIXES))
def test_any_id_survives_writing_and_reading(folder, ids, suffix):
    write_table(pd.DataFrame({"patient_id": ids, "x": 1, "c": "a"}), folder / f"t{suffix}", suffix)
    assert [case.patient_id for case in read(folder / f"t{suffix}")] == ids


@given(st.text('a1,.;"\n\r\t =-/é', max_size=60))
def test_any_text_gives_cases_or_a_message(folder, text):
    try:
        cases = read(save(folder, f"patient_id,x,c\n{text}"))
    except InputError as error:
        assert str(error).startswith("cases.csv")
    else:
        assert all(case.problem or case.patient_id for case in cases)


@given(st.lists(st.floats(allow_nan=False) | numbers, min_size=1, max_size=20))
def test_a_column_of_numbers_is_spelt_as_each_is(values):
    assert all_spelt(values * 50) == list(map(spelt, values)) * 50


ODD_LINES = [
    "",
    ",,",
    "a,b,c",
    "Total,1,2",
    "x,1",
    "x,1,2,3",
    ",mm,",
    " p , 1 ,'=2",
    "é,\u200b1,\t",
]


@given(
    st.dictionaries(st.sampled_from([0, 1, 2, 60, 110, 198, 199, 200]), st.sampled_from(ODD_LINES)),
    st.sampled_from(["", "Title\n\n", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
@example({0: ",mm,"}, "", "\n")
@example({0: "id,mm,", 60: ODD_LINES[-1], 99: ODD_LINES[-2], 200: "Total,1,2"}, "Title\n\n", "\r\n")
def test_a_long_file_is_read_by_columns_as_it_is_by_rows(tmp_path_factory, odd, title, end):
    lines = {row: f"p{row},{row % 7},{row / 8}" for row in range(200)} | odd
    file = tmp_path_factory.getbasetemp() / "long.csv"
    file.write_text(title + "\n".join(["a,b,c", *lines.values(), ""]), "utf-8", newline=end)
    by_rows = read_table(file, ["a"], ids=["a"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_LONG", 0)
        by_columns = read_table(file, ["a"], ids=["a"])
    assert replace(by_columns, rows=list(by_columns.rows)) == by_rows
