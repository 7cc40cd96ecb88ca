"""Twins read the same, and a broken table is refused with its cause."""

import zipfile
from datetime import date

import pandas as pd
import pytest

from tests.tasks.study.studies import (
    COHORT,
    HEADER,
    ROWS,
    TABLE,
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

CSV = as_csv(TABLE)
FRAME = pd.DataFrame(ROWS, columns=HEADER)
TITLED = [["Thyroid nodules, 2024"], ["age", "in years"], [], *TABLE]
SPACED = [[None, *row[:2], None, *row[2:]] for row in (HEADER, [], ROWS[0], [], [], *ROWS[1:])]
FOOTED = [*TABLE, ["Mean", 54.4, None, 4.2], ["SD", 14.2], [], ["Exported by the registry"]]
SHOUTED = [[" Patient ID", "AGE ", "Sex", "TSH", "site\u00a0", "Pathology"], *ROWS]

TWINS = {
    "semicolons and decimal commas": ("t.csv", as_csv(TABLE, ";", ",")),
    "quoted decimal commas": ("t.csv", as_csv(TABLE, ",", ",")),
    "tabs": ("t.tsv", as_csv(TABLE, "\t")),
    "a separator line": ("t.csv", "sep=;\n" + as_csv(TABLE, ";")),
    "a mark": ("t.CSV", CSV.encode("utf-8-sig")),
    "utf-16": ("t.txt", as_csv(TABLE, "\t").encode("utf-16")),
    "windows-1252": ("t.csv", CSV.encode("cp1252")),
    "old line ends": ("t.csv", CSV.replace("\r\n", "\r")),
    "stray spaces": ("t.csv", CSV.replace(",", " ,  ")),
    "decomposed accents": ("t.csv", CSV.replace("ü", "u\u0308")),
    "a comma after each row": ("t.csv", as_csv([HEADER, *([*row, None] for row in ROWS)])),
    "forced text": ("t.csv", CSV.replace("007", '"=""007"""')),
    "R's blanks": ("t.csv", CSV.replace("F,,", "F,NA,")),
    "a row index": ("t.csv", FRAME.to_csv()),
    "two files joined": ("t.csv", as_csv([*TABLE[:3], HEADER, *TABLE[3:]])),
    "columns reversed": ("t.csv", [row[::-1] for row in TABLE]),
    "categories in another case": ("t.csv", with_column("sex", ["F", "M", "f", "F ", "M"])),
    "workbook": ("t.xlsx", TABLE),
    "numbers stored as text": ("t.xlsx", with_column("tsh", ["1.677", 2.5, "0.45", None, "12"])),
    "parquet": ("t.parquet", FRAME.to_parquet()),
    "32-bit parquet": ("t.parquet", FRAME.astype({"tsh": "float32"}).to_parquet()),
    "indexed parquet": ("t.parquet", FRAME.set_index("patient_id").to_parquet()),
} | {
    f"{what} in {suffix}": (f"t.{suffix}", rows)
    for what, rows in {"title": TITLED, "gaps": SPACED, "footer": FOOTED, "case": SHOUTED}.items()
    for suffix in ("csv", "xlsx")
}


def test_the_clean_table(tmp_path):
    cases = cohort_of(tmp_path).cases
    assert [case.patient_id for case in cases] == ["007", "7", "1e5", "NA", "P-5"]
    assert [case.outcome for case in cases] == [True, False, True, False, None]
    assert cases[0].values == {"age": 46, "sex": "F", "tsh": 1.677, "site": "Zürich"}
    assert cases[3].values["tsh"] is None
    assert cases[1].place == "cases.csv row 3"
    assert not any(case.problem or case.ineligible for case in cases)


@pytest.mark.parametrize("twin", TWINS)
def test_twins_read_the_same(tmp_path, twin):
    name, content = TWINS[twin]
    clean, found = cohort_of(tmp_path).cases, cohort_of(tmp_path, content, name=name).cases
    assert essence(found) == essence(clean)
    assert [case.cells for case in found] == [case.cells for case in clean]


def test_a_dataframe_reads_as_its_file_does(tmp_path):
    study = study_of(save(tmp_path, TABLE))
    cohort = read_cohort(study)
    for frame in (FRAME, FRAME.convert_dtypes(), FRAME.astype({"sex": "category"})):
        cases = read_cases(frame, cohort.schema, study.extractor, outcome=True)
        assert essence(cases) == essence(cohort.cases)


@pytest.mark.parametrize(
    ("encoding", "header", "positive", "negative"),
    [
        ("cp1252", "tamaño", "sí", "no"),
        ("cp1250", "płeć", "złośliwy", "łagodny"),
        ("cp1251", "возраст", "рак", "зоб"),
        ("cp1254", "yaş", "kötü", "iyi"),
        ("utf-8", "yaş", "kötü", "iyi"),
        ("cp949", "나이", "악성", "양성"),
        ("gb18030", "年龄", "恶性", "良性"),
        ("cp932", "年齢", "悪性", "良性"),
    ],
)
def test_code_pages(tmp_path, encoding, header, positive, negative):
    text = f"patient_id,{header},pathology\na,40,{positive}\nb,50,{negative}\n"
    settings = f'positive = "{positive}"\ncovariates = "{header}"'
    if encoding not in ("cp1252", "utf-8"):
        settings += f'\nencoding = "{encoding}"'
    unicode = [cohort_of(tmp_path, text.encode(each), settings) for each in ("utf-8", "utf-16")]
    cohort = cohort_of(tmp_path, text.encode(encoding), settings)
    assert [each.cases for each in unicode] == [cohort.cases] * 2
    assert bool(cohort.notes) == (encoding == "cp1252")
    assert cohort.schema.negative == (negative,)
    assert cohort.cases[0].values == {header: 40}


@pytest.mark.parametrize(
    "settings",
    ['positive = "악성"', 'positive = "악성"\ncovariates = "나이"', 'covariates = "나*"', ""],
)
def test_an_error_about_garbled_text_names_the_encoding_key(tmp_path, settings):
    text = "patient_id,age,나이,pathology\na,4,40,악성\nb,5,50,양성\n"
    settings += "" if "covariates" in settings else '\ncovariates = "age"'
    message = refusal(cohort_of, tmp_path, text.encode("cp949"), settings)
    assert "set encoding under [cohort]" in message


def test_utf8_is_never_taken_for_a_code_page(tmp_path):
    assert read_table(save(tmp_path, "id,who\n1,Voë Nâmä-Voçbâmé\n")).columns[1] == [
        "Voë Nâmä-Voçbâmé"
    ]


def test_rows_are_numbered_as_the_spreadsheet_shows_them(tmp_path):
    for name in ("t.csv", "t.xlsx"):
        assert cohort_of(tmp_path, TITLED, name=name).cases[0].place == f"{name} row 5"


def test_a_footer_is_noted_and_a_last_patient_is_never_one(tmp_path):
    assert "row 7, 8, 10" in cohort_of(tmp_path, FOOTED).notes[0]
    table = [*TABLE, ["SD", 40, "F", 1.5, "Zürich", "benign"], [], ["P-7", *[None] * 5]]
    assert [case.patient_id for case in cohort_of(tmp_path, table).cases[-2:]] == ["SD", "P-7"]


@pytest.mark.parametrize("line", ["7,61,M,2,5,Genève,benign", "7,M,2.5,Genève,benign", "7,61,M,2"])
def test_a_row_out_of_line_is_rejected_alone(tmp_path, line):
    cohort = cohort_of(tmp_path, CSV.replace("7,61,M,2.5,Genève,benign", line))
    cases = cohort.cases
    assert cohort.schema.spellings == {"sex": ("F", "M"), "site": ("Genève", "Zürich")}
    assert case_from_cells(cases[1].cells, "", cohort.schema, Clinical(), None).problem
    assert [bool(case.problem) for case in cases] == [False, True, False, False, False]
    assert "cells and the header has 6" in cases[1].problem


def test_a_lone_row_shifted_into_an_empty_last_column_is_rejected(tmp_path):
    (case,) = later(tmp_path, "patient_id,sex,site,tsh,age,remark\na,F,Zürich,1,5,46,\n")
    assert "7 cells" in case.problem


def test_empty_cells_left_off_every_line_are_blanks(tmp_path):
    cases = later(tmp_path, "patient_id,age,sex,site,tsh\na,40,F,Zürich\nb,50,M,Zürich\n")
    assert [(case.values["tsh"], case.problem) for case in cases] == [(None, None)] * 2


def test_an_open_quote_does_not_swallow_cases(tmp_path):
    message = refusal(cohort_of, tmp_path, CSV.replace("7,61,M", '7,61,"M'))
    assert "cases.csv row 3: a quotation mark" in message


def test_a_remark_may_span_lines(tmp_path):
    table = with_column("remark", ["left, upper\nsee scan", *[None] * 4])
    assert cohort_of(tmp_path, table).cases[1].place == "cases.csv row 3"


def test_repeated_headers_matter_only_where_they_are_read(tmp_path):
    def doubled(name):
        return [[*row, name if row[0] == "patient_id" else 1] for row in table]

    table = with_column("remark", "abcde")
    assert '2 columns named "age"' in refusal(cohort_of, tmp_path, doubled("age"))
    assert len(cohort_of(tmp_path, doubled("remark")).cases) == 5


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "t.csv is empty"),
        ("t.xlsx", [], "t.xlsx is empty"),
        ("t.csv", [HEADER], "t.csv has no rows"),
        ("t.parquet", FRAME[:0].to_parquet(), "t.parquet has no rows"),
        ("t.csv", bytes(range(256)), "not text"),
        ("t.xlsx", CSV, "cannot be read as a workbook"),
        ("t.parquet", FRAME.to_parquet()[:-20], "cannot be read as Parquet"),
        ("t.xls", CSV, "Save it as .xlsx"),
    ],
    ids=lambda value: value if isinstance(value, str) and "," not in value else "",
)
def test_unreadable_files(tmp_path, name, content, cause):
    assert cause in refusal(cohort_of, tmp_path, content, name=name)


def test_a_missing_file(tmp_path):
    assert "There is no file" in refusal(read_cohort, study_of(tmp_path / "gone.csv"))


@pytest.mark.parametrize("twin", ["tabs", "workbook", "parquet"])
@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [
        ("MAX_ROWS", 4, "has 5 rows, and the limit is 4"),
        ("MAX_COLUMNS", 4, "columns, and the limit is 4"),
        ("MAX_CELLS", 20, "cells, and the limit is 20"),
        ("MAX_BYTES", 100, "bytes, and the limit is 100"),
    ],
)
def test_limits(tmp_path, monkeypatch, twin, limit, value, cause):
    monkeypatch.setattr(limits, limit, value)
    name, content = TWINS[twin]
    assert cause in refusal(read_table, save(tmp_path, content, name))


def test_empty_rows_do_not_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    assert len(read_table(save(tmp_path, CSV + ",,,,,\r\n" * 99)).rows) == 5


def test_a_workbook_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    path = save(tmp_path, TABLE, "t.xlsx")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/more.xml", " " * 200_000)
    assert "t.xlsx, unpacked, has 2" in refusal(read_table, path)


def test_the_sheet_with_the_cases_is_found(tmp_path):
    book = as_workbook(TABLE)
    book.create_sheet("Empty", 0)
    book.create_sheet("Codes", 0).append(["age", "years at diagnosis"])
    assert len(cohort_of(tmp_path, book, name="t.xlsx").cases) == 5


def test_two_sheets_of_cases_need_a_choice(tmp_path):
    book = as_workbook(TABLE)
    second = book.create_sheet("2025")
    for row in TABLE[:3]:
        second.append(row)
    assert '"Sheet", "2025"' in refusal(cohort_of, tmp_path, book, name="t.xlsx")
    assert len(cohort_of(tmp_path, book, COHORT + "sheet = 2025", "t.xlsx").cases) == 2
    assert 'no sheet "x"' in refusal(cohort_of, tmp_path, TABLE, COHORT + 'sheet = "x"', "t.xlsx")


def test_merged_cells(tmp_path):
    book = as_workbook([["Nodules"], *TABLE[:2], [None, None, "F", 3.5, "Zürich", "benign"]])
    for cells in ("A1:F1", "A3:A4", "B3:B4"):
        book.active.merge_cells(cells)
    second = cohort_of(tmp_path, book, name="t.xlsx").cases[1]
    assert (second.patient_id, second.values["age"], second.values["tsh"]) == ("007", 46, 3.5)


def test_ids_stored_as_numbers(tmp_path):
    ids = [7, 7.0, 1.23456789012346e17, date(2024, 1, 2), 12]
    book = as_workbook(with_column("patient_id", ids))
    book.active["A2"].number_format = "000"
    cases = cohort_of(tmp_path, book, name="t.xlsx").cases
    assert [case.patient_id for case in cases[:2]] == ["007", "7"]
    assert [bool(case.problem) for case in cases] == [False, False, True, True, False]
    assert "a spreadsheet has turned the ID into" in cases[2].problem


def test_long_ids_beside_a_blank_keep_their_digits_in_parquet(tmp_path):
    ids = pd.array([2**60 + 1, 2**60 + 2, 3, 4, None], dtype="Int64")
    cases = cohort_of(tmp_path, FRAME.assign(patient_id=ids).to_parquet(), name="t.parquet").cases
    assert cases[0].patient_id == "1152921504606846977"


def test_a_formula_without_its_result_is_not_a_blank(tmp_path):
    table = with_column("tsh", [1.5, "=B3/10", 2, 3, 4])
    message = refusal(cohort_of, tmp_path, table, name="t.xlsx")
    assert "t.xlsx row 3, column tsh: the workbook holds a formula" in message
    assert len(cohort_of(tmp_path, with_column("unused", ["=B3"] * 5), name="t.xlsx").cases) == 5


def test_saved_results_of_formulas_are_read(tmp_path):
    plain = save(tmp_path, with_column("tsh", [1.5, "=B3/10", "=T(1)", 3, 4]), "plain.xlsx")
    results = {
        b'"D3"><f>B3/10</f><v />': b'"D3"><f>B3/10</f><v>6.1</v>',
        b'"D4"><f>T(1)</f><v />': b'"D4" t="str"><f>T(1)</f><v></v>',
    }
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v></v>", b"<v />")
            for formula, saved in results.items():
                content = content.replace(formula, saved)
            new.writestr(name, content)
    cases = read_cohort(study_of(tmp_path / "t.xlsx")).cases
    assert [case.values["tsh"] for case in cases] == [1.5, 6.1, None, 3, 4]
