"""Workbooks as programs other than Excel write them."""

import io
import re
import zipfile

import pytest

from tests.tasks.study.studies import TABLE, as_workbook, cohort_of, essence, refusal, with_column


def rewritten(rows, *changes):
    saved, packed = io.BytesIO(), io.BytesIO()
    as_workbook(rows).save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(packed, "w") as new:
        parts = {name: old.read(name).decode() for name in old.namelist()}
        for pattern, text in changes:
            assert any(re.search(pattern, xml) for xml in parts.values())
            parts = {name: re.sub(pattern, text, xml) for name, xml in parts.items()}
        for name, xml in parts.items():
            new.writestr(name, xml)
    return packed.getvalue()


TWINS = {
    "strict": [
        (r"schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        (r"schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
    ],
    "an empty fill": [("<fill>.*?</fill>", "<fill/>")],
    "a font of no known family": [('family val="2"', 'family val="34"')],
    "a colour that is no colour": [('<color theme="1" ?/>', '<color rgb="red"/>')],
    "an unknown attribute of a view": [("<sheetView ", '<sheetView synchVertical="1" ')],
    "a date of creation in words": [(r"\d{4}-\d\d-\d\dT[\d:]+Z", "yesterday")],
    "line breaks after cells": [(">F<", ">F_x000D_\n<"), (">benign<", ">benign_x000d_<")],
}


@pytest.mark.parametrize("twin", TWINS)
def test_twins(tmp_path, twin):
    cases = cohort_of(tmp_path, rewritten(TABLE, *TWINS[twin]), name="t.xlsx").cases
    assert essence(cases) == essence(cohort_of(tmp_path).cases)


def test_a_name_that_looks_escaped_stays(tmp_path):
    table = with_column("patient_id", ["tile_x0010_y0020", *"bcde"])
    assert cohort_of(tmp_path, table, name="t.xlsx").cases[0].patient_id == "tile_x0010_y0020"


def test_dummy_results_of_formulas_are_refused(tmp_path):
    table, zero = with_column("tsh", ["=B2*0"] * 5), ("</f><v ?/>|</f><v></v>", "</f><v>0</v>")
    message = refusal(cohort_of, tmp_path, rewritten(table, zero), name="t.xlsx")
    assert "row 2, column tsh: the workbook holds a formula but not its result" in message
    calculated = rewritten(table, zero, (' fullCalcOnLoad="1"', ""))
    assert cohort_of(tmp_path, calculated, name="t.xlsx").cases[0].values["tsh"] == 0


def archive(name):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as new:
        new.writestr(name, "")
    return packed.getvalue()


REFUSED = {
    "is damaged or": rewritten(TABLE)[:-200],
    "is damaged": rewritten(TABLE, ("</row>", "<row>")),
    "old .xls": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500),
    "another format": b"<html><table></table></html>",
    "OpenDocument": archive("content.xml"),
    "not laid out as": archive("word/document.xml"),
    "or more rows": rewritten(TABLE, ('<row r="6"', '<row r="99999999999"')),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_only_a_damaged_workbook_is_called_damaged(tmp_path, cause):
    message = refusal(cohort_of, tmp_path, REFUSED[cause], name="t.xlsx")
    assert cause in message and ("damaged" in message) == ("damaged" in cause)
