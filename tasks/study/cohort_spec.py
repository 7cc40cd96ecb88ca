"""The keys under `[cohort]`."""

import codecs
import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.options import Options, StudyPath
from thyroflow.tasks.core.text import listed, quoted
from thyroflow.tasks.tables.dates import Order
from thyroflow.tasks.tables.labels import label_key
from thyroflow.tasks.tables.numerals import Mark
from thyroflow.tasks.tables.options import (
    Eligible,
    Labels,
    Name,
    Names,
    Strata,
    as_text,
)
from thyroflow.tasks.tables.paths import Locator


def located(value: object, info: ValidationInfo) -> object:
    if not isinstance(value, str):
        return value
    folder = (info.context or {}).get("folder", Path.cwd())
    text = str(as_text(value))
    try:
        return Locator(folder).locate(re.sub(r"^~(?=[/\\]|$)", lambda _: str(Path.home()), text))
    except CaseError as error:
        raise ValueError(str(error)) from None


def _local(value: object) -> object:
    if str(value).lower().startswith("s3://"):
        raise ValueError("It must be on a disk of this machine. Only images may be in S3.")
    return value


def _by_name(value: object) -> object:
    """A list of columns stands for a table that leaves their labels open."""
    if isinstance(value, dict):
        return value
    return {str(as_text(name)): [] for name in (value if isinstance(value, list) else [value])}


def _for_all(value: object) -> object:
    """A list of codes holds for every column."""
    return value if isinstance(value, dict) else {"*": value}


LocalPath = Annotated[StudyPath, BeforeValidator(located), BeforeValidator(_local)]


class CohortSpec(Options):
    table: LocalPath
    """The table of cases: CSV, XLSX or Parquet."""
    outcome: Name
    """The column that holds the diagnosis."""
    positive: Labels = ()
    """The outcome's value or values whose risk is wanted; not needed for 0 and 1."""
    negative: Labels = ()
    """The outcome's other values, where there are several."""
    covariates: Names = ()
    """The columns that reach the model, known before the diagnosis; * and ? are wildcards."""
    categorical: Names = ()
    """Covariates whose numbers stand for categories."""
    ordinal: Annotated[dict[str, Labels], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """Graded covariates, whose risk never falls from one grade to the next: ["tirads"], or with
    their order, { margin = ["smooth", "lobulated", "irregular"] }."""
    log: Names = ()
    """Covariates that reach the model as their logarithms, as suits TSH and antibodies."""
    missing: Annotated[dict[str, Labels], BeforeValidator(_for_all)] = Field(default_factory=dict)
    """Codes that stand for a blank: [999, "unknown"], or by column, { size_mm = 999 }."""
    real: Annotated[dict[str, Labels], BeforeValidator(_for_all)] = Field(default_factory=dict)
    """Numbers that look like such codes and are measurements, as in { thyroglobulin = 999 }."""
    outlines: Name | None = None
    """Without a mask column, the way from an image's folder to its labelme, CVAT or Pascal VOC
    file, as in "*.json", where * is the image's name."""
    one_case_per_patient: bool = False
    """Every case is another patient's, so case_id will do without patient_id."""
    columns: dict[str, Name] = Field(default_factory=dict)
    """The table's header for a column, where it differs, as in patient_id = "MRN"."""
    eligible: dict[str, Eligible] = Field(default_factory=dict)
    """Whom the model is for, as in size_mm = { max = 10 } or bethesda = ["AUS"]."""
    ratios: dict[str, Names] = Field(default_factory=dict)
    """One column divided by another, as in nlr = ["neutrophils", "lymphocytes"]."""
    strata: Strata | None = None
    """Groups with their own thresholds: "bethesda", or { column = "age", cuts = [55] }."""
    sheet: Name | None = None
    """The workbook's sheet, where several have the study's columns."""
    encoding: Name | None = None
    """The code page of text tables that are not Unicode, such as "cp949"; by default "cp1252"."""
    decimal: Mark | None = None
    """The decimal mark, "." or ",", where a column such as 1,234 leaves it open."""
    dates: Order | None = None
    """Either "day-first" or "month-first", where a column such as 01/02/2025 leaves it open."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except (LookupError, ValueError):
            raise ValueError(
                f'{quoted(name)} is not an encoding such as "cp1250", "cp949" or "gb18030".'
            ) from None
        return codecs.lookup(name).name

    @field_validator("outlines")
    @classmethod
    def _relative(cls, way: str) -> str:
        if re.match(r"[/\\~]|\w+:", way):
            raise ValueError('Start at the image\'s folder, as in "../Annotations/*.xml".')
        return way.replace("\\", "/")

    @field_validator("ratios")
    @classmethod
    def _pairs(cls, ratios: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        for name, parts in ratios.items():
            if len(parts) != 2 or not ratios.keys().isdisjoint(parts):
                raise ValueError(f'{name} needs two columns of the table: ["above", "below"].')
        return ratios

    @field_validator("negative")
    @classmethod
    def _opposite(cls, negative: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        positive = info.data.get("positive")
        if negative and positive == ():
            raise ValueError("Set positive as well.")
        if both := [n for n in negative if label_key(n) in map(label_key, positive or ())]:
            raise ValueError(f"{listed(map(quoted, both))} is positive too. Keep it in one list.")
        return negative
