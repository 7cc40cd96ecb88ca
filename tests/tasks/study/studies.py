"""A small cohort, and the ways to save and read it."""

import csv
import io

import pytest
from openpyxl import Workbook

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.extractor import Column, Extractor, Features
from thyroflow.tasks.study.cohort import read_cohort
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.tables.cases import read_cases

HEADER = ["patient_id", "age", "sex", "tsh", "site", "pathology"]
ROWS = [
    ["007", 46, "F", 1.677, "Zürich", "malignant"],
    ["7", 61, "M", 2.5, "Genève", "benign"],
    ["1e5", 35, "F", 0.45, "Zürich", "malignant"],
    ["NA", 58, "F", None, "Genève", "benign"],
    ["P-5", 72, "M", 12.0, "Zürich", None],
]
TABLE = [HEADER, *ROWS]
COHORT = 'positive = "malignant"\ncovariates = ["age", "sex", "tsh", "site"]\n'


class Imaging(Extractor):
    def columns(self):
        return (
            Column("image", "image"),
            Column("repeat_mask", "mask", required=False, training_only=True),
            Column("pixel_mm", "number", required=False),
            Column("series", "text", required=False),
        )

    def measure(self, inputs, part):
        return Features()


def as_csv(rows, delimiter=",", decimal="."):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(
        [str(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return out.getvalue()


def as_workbook(rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    return book


def save(folder, content, name="cases.csv"):
    """`content` is rows, text, bytes or a workbook."""
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = as_workbook(content) if name.endswith(".xlsx") else as_csv(content)
    if isinstance(content, Workbook):
        content.save(folder / name)
    else:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def study_of(table, settings=COHORT, **replaced):
    head = f'name = "test"\nmethod = "clinical"\n[cohort]\ntable = "{table.name}"\n'
    text = f'{head}outcome = "pathology"\n{settings}'
    return load_study(save(table.parent, text, "study.toml")).model_copy(update=replaced)


def cohort_of(folder, content=TABLE, settings=COHORT, name="cases.csv", **replaced):
    return read_cohort(study_of(save(folder, content, name), settings, **replaced))


def later(folder, content, cohort=TABLE, settings=COHORT, name="new.csv", outcome=False):
    """The cases of a table that arrives after training."""
    study = study_of(save(folder, cohort), settings)
    schema = read_cohort(study).schema
    return read_cases(save(folder, content, name), schema, study.extractor, outcome=outcome)


def with_column(name, cells, table=TABLE):
    """`table` with a column replaced or added."""
    at = table[0].index(name) if name in table[0] else len(table[0])
    return [[*r[:at], cell, *r[at + 1 :]] for r, cell in zip(table, [name, *cells], strict=True)]


def essence(cases):
    return [(c.case_id, c.patient_id, c.values, c.outcome, c.problem) for c in cases]


def refusal(action, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        action(*arguments, **keywords)
    return str(caught.value)
