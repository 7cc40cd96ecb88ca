import unicodedata

import pandas as pd
import pytest

from tests.tasks.study.studies import TABLE, Imaging, cohort_of, refusal, save, with_column
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.cases import case_from_cells, read_cases


def first_case(folder, cell):
    table = with_column("image", [cell, *"bcde"])
    return cohort_of(folder, table, extractor=Imaging()).cases[0]


@pytest.mark.parametrize(
    "cell",
    [
        "My scans/결절 é.PNG",
        "My scans\\결절 é.PNG",
        ".\\my SCANS\\결절 É.png",
        unicodedata.normalize("NFD", "My scans/결절 é.PNG"),
        '"My scans\\결절 é.PNG"',
    ],
)
def test_one_file_under_its_spellings(tmp_path, cell):
    image = save(tmp_path / "My scans", b"", "결절 é.PNG")
    case = first_case(tmp_path, cell)
    assert image.samefile(case.files["image"])
    assert case.cells["image"] == case.files["image"]
    assert case.case_id == first_case(tmp_path / "moved", "My scans/결절 é.PNG").case_id


def test_a_missing_file_may_come_later_and_s3_stays(tmp_path):
    missing = first_case(tmp_path, "late/a.png")
    assert (missing.files, missing.problem) == ({"image": str(tmp_path / "late" / "a.png")}, None)
    assert first_case(tmp_path, "s3://Bucket/a//B.png").files == {"image": "s3://Bucket/a//B.png"}


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (None, "the cell is empty"),
        ("D:\\scans\\a.png", "Windows machine"),
        ("\\\\server\\scans\\a.png", "Windows machine"),
        ("https://example.org/a.png", "neither a path nor"),
    ],
)
def test_a_cell_that_names_no_file_here(tmp_path, cell, cause):
    case = first_case(tmp_path, cell)
    assert case.problem.startswith("column image") and cause in case.problem
    assert case.files == {}


def test_two_files_that_differ_in_case_are_not_guessed_between(tmp_path):
    if save(tmp_path, b"", "ab.png").samefile(save(tmp_path, b"", "AB.png")):
        pytest.skip("this disk ignores letter case")
    assert first_case(tmp_path, "AB.png").files["image"].endswith("AB.png")
    assert 'could be "AB.png" or "ab.png"' in first_case(tmp_path, "Ab.png").problem


def test_the_extractors_other_columns(tmp_path, monkeypatch):
    table = TABLE
    more = {"image": "a.png", "repeat_mask": "r.png", "pixel_mm": "0,25", "series": "1.10"}
    for name, cell in more.items():
        table = with_column(name, [cell, cell if name == "image" else None, *[cell] * 3], table)
    cohort = cohort_of(tmp_path, table, extractor=Imaging())
    full, bare = cohort.cases[:2]
    assert (list(full.files), full.numbers) == (["image", "repeat_mask"], {"pixel_mm": 0.25})
    assert (full.texts, bare.texts, bare.numbers) == ({"series": "1.10"}, {}, {})

    frame = pd.DataFrame(table[1:], columns=table[0])
    monkeypatch.chdir(tmp_path)
    scored = read_cases(frame, cohort.schema, Imaging(), outcome=False)[0]
    assert (scored.case_id, scored.files) == (full.case_id, {"image": str(tmp_path / "a.png")})
    assert case_from_cells(scored.cells, scored.place, cohort.schema, Imaging(), None) == scored


def test_the_extractor_judges_the_columns(tmp_path):
    class Fussy(Imaging):
        def check_columns(self, present):
            raise InputError(f"only {present}")

    message = refusal(cohort_of, tmp_path, with_column("Image", "abcde"), extractor=Fussy())
    assert message == "cases.csv: only ['image']"
