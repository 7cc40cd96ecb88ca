"""The commented study file that `init` writes."""

import json
import os
import re
import textwrap
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, suggestion
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.methods import NAMES, method_named
from thyroflow.tasks.methods.catalogue import learner_class
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.file import MAX_NAME
from thyroflow.tasks.study.holdout_spec import HoldoutSpec
from thyroflow.tasks.study.proposal import Proposal, propose
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.study.schedule_spec import Schedule

_WIDTH = 100
_COMMON = ("study", "cases", "cohort", "data", "table", "patients")


def propose_study(method: str, table: Path | None, study_path: Path) -> str:
    """What the table leaves in doubt is a comment, so that `check` asks for it."""
    if method not in NAMES:
        raise InputError(
            f"There is no method {method}.{suggestion(method, NAMES)} "
            f"The methods are {listed(NAMES)}."
        )
    chosen = method_named(method)
    proposal = propose(table, chosen.extractor) if table else Proposal()
    place = os.path.relpath(table.resolve(), study_path.resolve().parent) if table else "cases.xlsx"
    cohort = {"table": Path(place).as_posix(), **proposal.cohort}
    outline = chosen.extractor.outline_options
    lines = [
        "## A thyroflow study. A key after one # shows its default: remove the # to set it.",
        "## Paths are relative to this file.",
        f"name = {toml_value(_name(study_path, table, method))}",
        f"method = {toml_value(method)}",
        *_section(
            "cohort", CohortSpec, cohort, proposal.remarks, ("columns", "eligible", "ratios")
        ),
        *_subsection("columns", proposal.columns, proposal.remarks),
        *_subsection("eligible", {}, {}),
        *_subsection("ratios", {}, {}),
        *_section("holdout", HoldoutSpec, proposal.holdout, proposal.remarks),
        *_section("features", chosen.extractor, proposal.features, proposal.remarks),
        *(_section("outline", outline, proposal.outline, proposal.remarks) if outline else ()),
        "",
        "[model]",
        "## Another learner takes other keys than those below.",
        f"learner = {toml_value(chosen.learner)}",
        *_keys(learner_class(chosen.learner), {}, {}, ()),
        *_section("thresholds", ThresholdSpec),
        *_section("report", ReportSpec),
        *_section("gate", Limits),
        *_section("schedule", Schedule),
    ]
    return "\n".join(lines) + "\n"


def _name(study_path: Path, table: Path | None, method: str) -> str:
    """Studies of one name share their history, so the names that everyone uses are avoided."""
    own = table.stem if table and table.stem.lower() not in _COMMON else ""
    stems = (study_path.stem, f"{own or study_path.resolve().parent.name}-{method}")
    names = (re.sub(r"[^a-z0-9]+", "-", stem.lower()).strip("-")[:MAX_NAME] for stem in stems)
    return next(name for name in names if name and name not in _COMMON)


def _section(
    name: str,
    model: type[BaseModel],
    values: Mapping[str, object] = {},
    remarks: Mapping[str, str] = {},
    skip: Collection[str] = (),
) -> list[str]:
    keys = list(_keys(model, values, remarks, skip))
    return ["", f"[{name}]", *keys] if keys else []


def _keys(
    model: type[BaseModel],
    values: Mapping[str, object],
    remarks: Mapping[str, str],
    skip: Collection[str],
) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        key = field.alias or name
        yield from _comment(field.description or "")
        yield from _comment(remarks.get(key, ""))
        if key in values:
            yield from _assignment(key, values[key])
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            yield f"# {key} = {'' if default is None else toml_value(default)}".rstrip()


def _subsection(name: str, values: Mapping[str, str], remarks: Mapping[str, str]) -> Iterator[str]:
    yield from ("", f"[cohort.{name}]")
    yield from _comment(CohortSpec.model_fields[name].description or "")
    yield from _comment(remarks.get(name, ""))
    for key, value in values.items():
        yield from _assignment(key, value)


def _assignment(key: str, value: object) -> Iterator[str]:
    line = f"{key} = {toml_value(value)}"
    if len(line) <= _WIDTH or not isinstance(value, list):
        yield line
        return
    yield f"{key} = ["
    row = "   "
    for item in map(toml_value, value):
        if len(row) + len(item) + 2 > _WIDTH and row.strip():
            yield row
            row = "   "
        row += f" {item},"
    yield from (row, "]")


def _comment(text: str) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in " ".join(text.split()))
    return textwrap.wrap(printable, _WIDTH, initial_indent="## ", subsequent_indent="## ")


def toml_value(value: object) -> str:
    plain = to_jsonable_python(value)
    if isinstance(plain, dict):
        pairs = (f"{toml_value(key)} = {toml_value(each)}" for key, each in plain.items())
        return f"{{{', '.join(pairs)}}}"
    return json.dumps(plain, ensure_ascii=False)
