"""What a table's columns seem to be, for a person to confirm in the study file."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from thyroflow.tasks.core.extractor import Extractor
from thyroflow.tasks.core.outline import NoduleOutlineOptions
from thyroflow.tasks.core.text import header_key, listed, quoted
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.study.covariates import has_mixed_units, holds_numbers, is_free_text
from thyroflow.tasks.study.holdout_spec import needs_cross_validation
from thyroflow.tasks.study.leaks import gives_away
from thyroflow.tasks.study.missing_codes import likely_codes
from thyroflow.tasks.study.outline_files import outline_files
from thyroflow.tasks.tables.cells import is_blank, spelt
from thyroflow.tasks.tables.columns import IDS, NODULE_ID, Columns
from thyroflow.tasks.tables.dates import written
from thyroflow.tasks.tables.grades import in_order, names_a_scale
from thyroflow.tasks.tables.labels import label_key, spellings
from thyroflow.tasks.tables.outcomes import NO, YES
from thyroflow.tasks.tables.schema import TableSchema
from thyroflow.tasks.tables.table import read_table

_NUMBER = r"_?(id|no|nr|num|number|code|#)\.?"
_PATIENT = re.compile(
    rf"(patient|subject|pat|pt|participant)({_NUMBER})?|record_id|mrn|pid|chart{_NUMBER}"
)
_CASE = re.compile(rf"(case|nodule|lesion|sample|specimen|slide|accession)({_NUMBER})?")
_ANY_ID = re.compile(r"(.*_)?(id|uid|no\.?|nr|number)|#|index|row|(.*_)?name")
_OUTCOME = re.compile(
    r"(.*_)?(outcome|mal|malignant|malignancy|cancer|pathology|histology|histopathology|diagnosis"
    r"|metastasis|lnm|label|target|class|abnormal|suspicious|result)(_.*)?"
)
_CLASSES = re.compile(
    r".*(rads|bethesda|site|location|lobe|type|class|category|composition|echo|pattern|stage).*"
)
_POINTS = re.compile(r".*(pts|points?|score)")
_FILE = re.compile(r".*[/\\].*[^\d/\\].*|.+\.[a-z][a-z0-9]{1,4}", re.IGNORECASE)
_REDCAP = re.compile(
    r"(redcap_)?(repeat_instrument|repeat_instance|event_name)|redcap_.*|.*_complete"
)
_AFTER_SURGERY = re.compile(r"patholog|histolog|diagnos|surg.{0,5}path")
_MALIGNANT = ("malignant", "cancer", "carcinoma", "metastasis", "positive", "yes")
_FEW_CLASSES = 10
_CASES_FOR_OUTLINER = 150


@dataclass(frozen=True)
class Proposal:
    cohort: dict[str, object] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    holdout: dict[str, object] = field(default_factory=dict)
    features: dict[str, object] = field(default_factory=dict)
    outline: dict[str, object] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    """What to check or decide, by key."""


def propose(path: Path, extractor: type[Extractor]) -> Proposal:
    table = read_table(path)
    columns = Columns(table, TableSchema(outcome=""))
    proposal = Proposal(remarks={"encoding": table.encoding_hint.strip()})
    free = [header for header in table.headers if len(table.matches(header)) == 1]
    free = [header for header in free if not all(map(is_blank, _cells(columns, header)))]
    free = [header for header in free if not _REDCAP.fullmatch(header_key(header))]
    taken = _ids(proposal, columns, free)
    taken += _files(proposal, columns, [h for h in free if h not in taken], extractor)
    _outlines(proposal, columns, path.parent, extractor)
    outcome = _outcome(proposal, columns, [h for h in free if h not in taken])
    _covariates(proposal, columns, [h for h in free if h not in (*taken, outcome)], outcome)
    if outcome:
        _holdout(proposal, columns, outcome)
    if extractor.outline_options is NoduleOutlineOptions and len(columns) >= _CASES_FOR_OUTLINER:
        proposal.outline["learn"] = True
        proposal.remarks["learn"] = (
            "CHECK: new pictures then need no box. The first training downloads 47 MB, and takes "
            "up to half an hour longer."
        ) + " Without a hold-out, automatic outlines wait for thyroflow validate." * bool(
            proposal.holdout
        )
    return proposal


def _cells(columns: Columns, header: str) -> list[str]:
    return columns.table.columns[columns.position(header)]


def _named(headers: Iterable[str], pattern: re.Pattern[str]) -> list[str]:
    return [header for header in headers if pattern.fullmatch(header_key(header))]


def _ids(proposal: Proposal, columns: Columns, free: list[str]) -> list[str]:
    def distinct(header: str) -> int:
        return len(set(_cells(columns, header)))

    found = {name: header for name in IDS for header in free if header_key(header) == name}
    others = [h for h in free if h not in found.values() and distinct(h) > len(columns) / 20]
    bare = [header for header in others if header_key(header) == "id"]
    repeating = [header for header in bare if distinct(header) < len(columns)]
    for header in [*_named(others, _PATIENT), *repeating][:1]:
        found.setdefault("patient_id", header)
    for header in [*_named(others, _CASE), *bare]:
        if distinct(header) == len(columns):
            found.setdefault("case_id", header)
    proposal.columns.update({name: h for name, h in found.items() if header_key(h) != name})
    if "patient_id" not in found:
        # Taking cases for patients would put one patient on both sides of the hold-out.
        maybe = [header for header in _named(others, _ANY_ID) if header not in found.values()]
        proposal.remarks["columns"] = "DECIDE: which column is patient_id?" + (
            f" Perhaps {listed(map(quoted, maybe))}." if maybe else ""
        )
        proposal.remarks["one_case_per_patient"] = (
            "DECIDE: no column is named as the patient's ID. Name it under [cohort.columns], or "
            "set this to true if no patient has two cases."
        )
    return [*found.values(), *(header for header in free if header_key(header) == NODULE_ID)]


def _files(
    proposal: Proposal, columns: Columns, free: list[str], extractor: type[Extractor]
) -> list[str]:
    phases = [key.removesuffix("_image") for key in map(header_key, free) if key.endswith("_image")]
    phases = [phase for phase in phases if f"{phase}_mask" in columns]
    if "phases" in extractor.model_fields and phases and "image" not in columns:
        proposal.features["phases"] = phases
    wanted = extractor.model_validate(proposal.features).columns()
    taken = [h for h in free if header_key(h) in {header_key(column.name) for column in wanted}]
    files = [h for h in free if h not in taken and _mostly(columns, h, _FILE)]
    masks = [header for header in files if re.search("mask|seg|roi|label", header_key(header))]
    by_kind = {"image": [header for header in files if header not in masks], "mask": masks}
    for column in wanted:
        fitting = by_kind.get(column.name, [])
        if column.name not in columns and len(fitting) == 1:
            proposal.columns[column.name] = fitting[0]
        elif column.name not in columns and column.required:
            asked = f"{proposal.remarks.get('columns', '')} DECIDE: which column is {column.name}?"
            proposal.remarks["columns"] = asked.strip()
    return taken + files


def _outlines(
    proposal: Proposal, columns: Columns, folder: Path, extractor: type[Extractor]
) -> None:
    """For a method that takes a mask or a box, where the table has neither."""
    image = proposal.columns.get("image", "image")
    outlined = "mask" in proposal.columns or "mask" in columns or "xmin" in columns
    if outlined or image not in columns or "xmin" not in extractor().column_names():
        return
    images = [cell for cell in _cells(columns, image) if not is_blank(cell)]
    if kinds := outline_files(images, folder):
        proposal.cohort["outlines"] = kinds[0].way
        others = listed(f"{quoted(each.way)} ({each.program})" for each in kinds[1:])
        proposal.remarks["outlines"] = f"CHECK: the images have files of {kinds[0].program}." + (
            others and f" There are also {others}."
        )


def _mostly(columns: Columns, header: str, pattern: re.Pattern[str]) -> bool:
    filled = {cell for cell in _cells(columns, header) if not is_blank(cell)}
    return sum(bool(pattern.fullmatch(cell)) for cell in filled) > len(filled) / 2


def _outcome(proposal: Proposal, columns: Columns, free: list[str]) -> str | None:
    few = (h for h in free if len(set(_cells(columns, h))) <= 5 * _FEW_CLASSES)
    labels = {header: spellings(_cells(columns, header)) for header in few}
    named = [h for h in _named(labels, _OUTCOME) if 2 <= len(labels[h]) <= _FEW_CLASSES]
    two = [header for header, found in labels.items() if len(found) == 2]
    likely = [header for header in named if header in two] or named
    if len(likely) != 1:
        maybe = listed(map(quoted, likely or two))
        proposal.remarks["outcome"] = "DECIDE: which column?" + (maybe and f" Perhaps {maybe}.")
        proposal.remarks["covariates"] = "DECIDE: remove the outcome from this list."
        return None
    (outcome,) = likely
    proposal.cohort["outcome"] = outcome
    values = listed(map(quoted, labels[outcome]))
    plain = [label for label in labels[outcome] if label_key(label) in _MALIGNANT]
    if set(map(label_key, labels[outcome])) <= set(map(label_key, (*YES, *NO))):
        proposal.remarks["positive"] = f"CHECK: the column has {values}; 1 or TRUE is positive."
    elif outcome in two and len(plain) == 1:
        proposal.cohort["positive"] = plain[0]
        proposal.remarks["positive"] = f"CHECK: proposed by its name. The column has {values}."
    else:
        proposal.remarks["positive"] = f"DECIDE: the column has {values}."
    return outcome


def _holdout(proposal: Proposal, columns: Columns, outcome: str) -> None:
    labels = columns.labels(outcome, spellings(_cells(columns, outcome)))
    header = proposal.columns.get("patient_id", "patient_id")
    patients = _cells(columns, header) if header in columns else range(len(columns))
    counts = Counter(label for _, label in set(zip(patients, labels, strict=True)) if label)
    if len(counts) == 2 and needs_cross_validation(
        min(counts.values()), max(counts.values()), Limits().min_patients
    ):
        proposal.holdout["share"] = 0
        proposal.remarks["share"] = (
            "A hold-out would be too small to pass the gate, so cross-validation judges this "
            "cohort."
        )


def _covariates(proposal: Proposal, columns: Columns, free: list[str], outcome: str | None) -> None:
    left_out = {
        header: why for header in free if (why := _unfit(columns, header, outcome)) is not None
    }
    covariates = [header for header in free if header not in left_out]
    ordinal = [header for header in covariates if _is_graded(columns, header)]
    coded = [h for h in covariates if h not in ordinal and _is_coded(columns, h)]
    mixed = [h for h in covariates if h not in ordinal and _is_mixed(columns, h)]
    named = [h for h in _named(coded, _CLASSES) if not _POINTS.fullmatch(header_key(h))]
    categorical = [header for header in covariates if header in (*named, *mixed)]
    lists = {"covariates": covariates, "categorical": categorical, "ordinal": ordinal}
    proposal.cohort.update({key: names for key, names in lists.items() if names})
    remark = proposal.remarks.get("covariates", "CHECK: remove what is learnt only from surgery.")
    reasons = listed((f"{header} ({why})" for header, why in left_out.items()), 30)
    # A high grade is meant to tell the outcome, so it stays, with a warning.
    leaks = {header: _leak(columns, header, outcome) for header in ordinal if outcome}
    remark += "".join(f" {header} {leak}." for header, leak in leaks.items() if leak)
    proposal.remarks["covariates"] = remark + (reasons and f" Left out: {reasons}.")
    others = [header for header in coded if header not in categorical]
    doubts = [f"{listed(mixed)}: many cells are not numbers."] if mixed else []
    doubts += [f"These may be classes too: {listed(others)}."] if others else []
    proposal.remarks["categorical"] = " ".join(["CHECK:", *doubts]) if doubts else ""
    numbers = [h for h in covariates if h not in categorical and holds_numbers(columns, h)]
    if codes := [f"{spelt(code)} in {h}" for h in numbers for code in likely_codes(columns, h)]:
        proposal.remarks["missing"] = f"DECIDE: list here or under real: {listed(codes)}."


def _unfit(columns: Columns, header: str, outcome: str | None) -> str | None:
    cells, numeric = _cells(columns, header), holds_numbers(columns, header)
    distinct = {cell for cell in cells if not is_blank(cell)}
    if len(distinct) < 2:
        return "one value"
    if _ANY_ID.fullmatch(header_key(header)) and len(distinct) > _FEW_CLASSES:
        return "an ID"
    if not numeric and sum(bool(written(cell)) for cell in distinct) > len(distinct) / 2:
        return "dates"
    if has_mixed_units(columns, header):
        return "several units"
    if not numeric and is_free_text(spellings(distinct), len(cells)):
        return "free text"
    if _is_mixed(columns, header) and len(spellings(distinct)) > _FEW_CLASSES:
        return "many cells are not numbers"
    if outcome and not _is_graded(columns, header) and (leak := _leak(columns, header, outcome)):
        return leak
    return "mostly empty" if sum(map(is_blank, cells)) > len(cells) / 2 else None


def _is_mixed(columns: Columns, header: str) -> bool:
    """Whether reading it as numbers would reject more cases than a few slips do."""
    texts = columns.reading(columns.position(header)).texts
    slips = sum(cell in texts for cell in _cells(columns, header)) if texts else 0
    return slips > max(2, Limits().max_rejected / 2 * len(columns)) and holds_numbers(
        columns, header
    )


def _leak(columns: Columns, header: str, outcome: str) -> str | None:
    numeric = holds_numbers(columns, header)
    if _AFTER_SURGERY.search(header_key(header)):
        return "named like a diagnosis"
    diagnoses = columns.labels(outcome, spellings(_cells(columns, outcome)))
    if len(set(diagnoses) - {None}) != 2:
        return None
    values = columns.values(columns.position(header)) if numeric else columns.labels(header, ())
    known = [(value, label) for value, label in zip(values, diagnoses, strict=True) if label]
    positive = max((label for _, label in known), key=_sounds_positive)
    told = gives_away([value for value, _ in known], [label == positive for _, label in known])
    return told and f"gives the outcome away: {told}"


def _sounds_positive(label: str) -> bool:
    return label_key(label) in (*_MALIGNANT, *map(label_key, YES))


def _is_graded(columns: Columns, header: str) -> bool:
    if not names_a_scale(header):
        return False
    labels = spellings(_cells(columns, header))
    return 2 < len(labels) <= _FEW_CLASSES and in_order(header, labels) is not None


def _is_coded(columns: Columns, header: str) -> bool:
    values = {value for value in columns.values(columns.position(header)) if value is not None}
    few = 2 < len(values) <= _FEW_CLASSES and all(value.is_integer() for value in values)
    return few and holds_numbers(columns, header)
