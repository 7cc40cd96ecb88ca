import csv
from pathlib import Path

import pandas as pd
import pytest
from openpyxl import load_workbook

from tests.tasks.study.studies import cohort_of, refusal
from thyroflow.tasks.tables.outcomes import read_outcomes
from thyroflow.tasks.tables.output import OUTPUT_SUFFIXES, check_output_suffix, write_table

IDS = ["007", "=1+1", "+49", "-x", "@a", "'=b", "<script>", "1e5", "NA", "#N/A", "결절", "-5"]
FRAME = pd.DataFrame({"case_id": IDS, "=name": -1.5, "pathology": "benign", "reason": None})


@pytest.mark.parametrize("suffix", OUTPUT_SUFFIXES)
def test_our_tables_read_back_to_the_same_ids(tmp_path, suffix):
    write_table(FRAME, tmp_path / "partial", suffix)
    path = (tmp_path / "partial").rename(tmp_path / f"scores{suffix}")
    assert [row.case_id for row in read_outcomes(path, cohort_of(tmp_path).schema)] == IDS


def test_no_csv_cell_starts_a_formula(tmp_path):
    write_table(FRAME, tmp_path / "t.csv", ".csv")
    header, *rows = csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert header[:2] == ["case_id", "'=name"]
    assert [row[0] for row in rows[:6]] == ["007", "'=1+1", "'+49", "'-x", "'@a", "''=b"]
    assert rows[0][1:] == ["-1.5", "benign", ""]
    assert FRAME["case_id"].tolist() == IDS


def test_a_csv_has_a_mark_only_where_excel_needs_one(tmp_path):
    for frame, start in ((FRAME, b"\xef\xbb\xbfcase_id"), (FRAME[:3], b"case_id")):
        write_table(frame, tmp_path / "t.csv", ".csv")
        assert (tmp_path / "t.csv").read_bytes().startswith(start)


def test_a_workbook_holds_text_and_numbers(tmp_path):
    frame = FRAME.assign(at=pd.Timestamp("2025-01-31 02:00", tz="UTC"), odd="a\x07b", n=3)
    write_table(frame, tmp_path / "t.xlsx", ".XLSX")
    sheet = load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(id, "s") for id in IDS]
    assert sheet["B1"].data_type == "s"
    row = [cell.value for cell in sheet[2]]
    assert row == ["007", -1.5, "benign", None, "2025-01-31T02:00:00+00:00", "a\ufffdb", 3]


def test_a_table_too_long_for_a_sheet_is_refused(tmp_path):
    frame = pd.DataFrame({"risk": range(1_048_576)})
    message = refusal(write_table, frame, tmp_path / "t.xlsx", ".xlsx")
    assert "1,048,576 rows" in message and "holds 1,048,575" in message


def test_an_unknown_suffix_is_refused():
    check_output_suffix(Path("scores.CSV"))
    assert ".csv, .xlsx or .parquet" in refusal(check_output_suffix, Path("scores.xls"))
