"""From a table's rows to cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

from thyroflow.tasks.core.case import Case, Value
from thyroflow.tasks.core.errors import CaseError, InputError
from thyroflow.tasks.core.extractor import Column, Extractor
from thyroflow.tasks.core.text import header_key, listed, quoted
from thyroflow.tasks.tables.cells import is_blank, spelt
from thyroflow.tasks.tables.columns import IDS, NODULE_ID, Columns
from thyroflow.tasks.tables.identity import generated_ids
from thyroflow.tasks.tables.options import Range
from thyroflow.tasks.tables.outcomes import outcomes_of
from thyroflow.tasks.tables.outlines import add_outlines
from thyroflow.tasks.tables.paths import Locator

T = TypeVar("T")


class Rows:
    """Reads whole columns first, since a column settles what a cell leaves open."""

    def __init__(
        self, columns: Columns, extractor: Extractor, folder: Path | None, *, training: bool
    ) -> None:
        if columns.schema.outlines:
            add_outlines(columns, columns.schema.outlines)
        self.columns, self.schema, self.extractor = columns, columns.schema, extractor
        self.locator, self.training = Locator(folder), training
        self.inputs = [each for each in extractor.columns() if training or not each.training_only]
        self.blank: list[None] = [None] * len(columns)
        self.respelt: dict[str, Sequence[str | None]] = {}
        """Columns whose canonical spelling depends on their use."""

    def cases(self, *, outcome: bool) -> tuple[Case, ...]:
        columns, schema = self.columns, self.schema
        self._check_columns(outcome)
        case_ids, patients = self._ids()
        unnamed = "case_id" not in columns
        values = self._by_row(
            {
                name: self._labels(name) if name in schema.categorical else self._numbers(name)
                for name in (*schema.covariates, *schema.added)
            }
        )
        files = self._filled(("image", "mask"), str)
        numbers, texts = self._filled(("number",), float), self._filled(("text",), str)
        outcomes = outcomes_of(columns, schema) if outcome else self.blank
        self._nodules(patients, outcomes)
        strata = self._strata()
        ineligible = self._ineligible(strata)
        groups, holdout_keys, cells = self._groups(), self._holdout_keys(), self._cells()
        problems = {row: _joined(found) for row, found in columns.problems.items()}
        rows = range(len(columns))
        fields: dict[str, Sequence[Any]] = {
            "case_id": case_ids,
            "patient_id": patients,
            "place": columns.table.places,
            "cells": cells,
            "values": values,
            "files": files,
            "numbers": numbers,
            "texts": texts,
            "outcome": outcomes,
            "stratum": strata,
            "group": groups,
            "holdout_key": holdout_keys,
            "ineligible": list(map(ineligible.get, rows)) if ineligible else self.blank,
            "problem": list(map(problems.get, rows)) if problems else self.blank,
        }
        given = {name: column for name, column in fields.items() if column is not self.blank}
        return _copies(Case("", "", "", {}, {}, {}, {}, {}, unnamed=unnamed), given)

    def _check_columns(self, outcome: bool) -> None:
        columns, schema = self.columns, self.schema
        if not ("patient_id" in columns or (schema.one_case_per_patient and "case_id" in columns)):
            wanted = "case_id" if schema.one_case_per_patient else "patient_id"
            raise InputError(
                f"{columns.table.name} has no column {quoted(schema.columns.get(wanted, wanted))}. "
                f"Its columns are {listed(columns.table.headers, 30)}. Give the header of the "
                'patients\' IDs under [cohort.columns], as in patient_id = "MRN". If every case is '
                "another patient's, a case_id will do, with one_case_per_patient = true under "
                "[cohort]."
            )
        required = [each.name for each in self.inputs if each.required]
        columns.require([*schema.needed, *required, *([schema.outcome] if outcome else [])])
        try:
            self.extractor.check_columns([e.name for e in self.inputs if e.name in columns])
        except InputError as error:
            raise InputError(f"{columns.table.name}: {error}") from None

    def _ids(self) -> tuple[list[str], list[str]]:
        columns = self.columns
        given = {name: columns.ids(name) for name in IDS if name in columns}
        for name, ids in given.items():
            for row in () if all(ids) else (row for row, each in enumerate(ids) if not each):
                columns.reject(row, name, "the ID is empty. Enter one.")
        patients = given.get("patient_id") or given["case_id"]
        cases = given.get("case_id", [""] * len(columns))
        first: dict[str, int] = {}
        for row, case in enumerate(cases if any(cases) and len(set(cases)) < len(cases) else ()):
            if case and first.setdefault(case, row) != row:
                raise columns.error(
                    row,
                    "case_id",
                    f"{quoted(case)} is also in row {columns.table.rows[first[case]]}. "
                    "Give each case its own ID, or remove the repeated row.",
                )
        if not all(cases):
            generated = generated_ids(patients, columns, self._kept)
            cases = [case or name for case, name in zip(cases, generated, strict=True)]
        self.respelt |= {"case_id": given.get("case_id", cases), "patient_id": patients}
        return cases, patients

    def _nodules(self, patients: list[str], outcomes: Sequence[bool | None]) -> None:
        if NODULE_ID not in self.columns:
            return
        nodules = ["" if is_blank(each) else each for each in self.columns.ids(NODULE_ID)]
        self.respelt[NODULE_ID] = nodules
        seen = set(zip(patients, nodules, outcomes, strict=True))
        for row, view in enumerate(zip(patients, nodules, strict=True)):
            if nodules[row] and (*view, True) in seen and (*view, False) in seen:
                cause = "the views of this nodule have different outcomes. Correct them."
                self.columns.reject(row, NODULE_ID, cause)

    @cached_property
    def _kept(self) -> dict[str, int]:
        """The position of every column but the IDs and the outcome, by the study's name for it."""
        columns, schema = self.columns, self.schema
        apart = (*IDS, schema.outcome)
        names = (*schema.columns, *schema.needed, *(e.name for e in self.extractor.columns()))
        kept = {
            name: columns.positions(name)[0]
            for name in names
            if name in columns and name not in apart
        }
        taken = {at for name in (*apart, *kept) for at in columns.positions(name)}
        shadowed = {header_key(name) for name in (*apart, *schema.columns) if name in columns}
        for at, header in enumerate(columns.table.headers):
            repeated = columns.table.differ(columns.table.matches(header))
            if not (at in taken or repeated or header_key(header) in shadowed):
                kept[header] = at
        return kept

    def _cells(self) -> list[dict[str, str]]:
        unread = {each.name for each in self.extractor.columns() if each not in self.inputs}
        spelling = {name: [cell or "" for cell in cells] for name, cells in self.respelt.items()}
        unread |= {self.columns.table.headers[at] for at in self.columns.table.matches(NODULE_ID)}
        for name, position in self._kept.items():
            if name not in spelling and name not in unread:
                spelling[name] = self.columns.canonical(position)
        spelling.pop(self.schema.outcome, None)
        rows = self._by_row(spelling)
        for row in self.columns.table.faults:  # So that reading it again rejects it again.
            rows[row] = {name: rows[row][name] for name in IDS}
        return rows

    def _limits(self, name: str) -> Sequence[float | None]:
        return self._numbers(name) if name in self.schema.ratios else self.columns.limits(name)

    def _logarithms(self, name: str) -> Sequence[float | None]:
        values = self._numbers(name)
        for row, value in enumerate(values):
            if value is not None and value <= 0:
                cause = (
                    f"{spelt(value)} has no logarithm. Give the limit of detection, as in <0.01."
                )
                self.columns.reject(row, name, cause)
        return [math.log(value) if value and value > 0 else None for value in values]

    def _numbers(self, name: str) -> Sequence[float | None]:
        if name in self.schema.logs:
            return self._logarithms(self.schema.logs[name])
        if name not in self.schema.ratios:
            return self.columns.numbers(name)
        top, bottom = self.schema.ratios[name]
        ratios: list[float | None] = []
        pairs = zip(self.columns.numbers(top), self.columns.numbers(bottom), strict=True)
        for row, (above, below) in enumerate(pairs):
            if above is None or below is None:
                ratios.append(None)
            elif below and math.isfinite(above / below):
                ratios.append(above / below)
            else:
                cause = f"{name} cannot be divided by {spelt(below)}. Correct or empty the cell."
                self.columns.reject(row, bottom, cause)
                ratios.append(None)
        return ratios

    def _labels(self, name: str) -> Sequence[str | None]:
        labels = self.columns.labels(name, self.schema.spellings.get(name, ()))
        if name in self.schema.categorical:
            self.respelt[name] = labels
        return labels

    def _filled(self, kinds: tuple[str, ...], cast: Callable[[Any], T]) -> list[dict[str, T]]:
        inputs = [each for each in self.inputs if each.kind in kinds and each.name in self.columns]
        if not inputs:
            return [{}] * len(self.columns)
        return [
            {name: cast(cell) for name, cell in row.items() if cell is not None}
            for row in self._by_row({each.name: self._input(each) for each in inputs})
        ]

    def _input(self, column: Column) -> Sequence[Value]:
        name, cells = column.name, self.columns.cells(column.name)
        texts = [None if is_blank(cell) else str(cell) for cell in cells]
        for row, text in enumerate(texts):
            if text is None and column.required:
                self.columns.reject(row, name, "the cell is empty. Fill it in.")
        if column.kind == "number":
            return self.columns.numbers(name, bounds=False)
        read = (
            [self._file(row, name, t) for row, t in enumerate(texts)] if column.is_file else texts
        )
        self.respelt[name] = [each or text for each, text in zip(read, texts, strict=True)]
        return read

    def _file(self, row: int, name: str, text: str | None) -> str | None:
        try:
            return text and self.locator.locate(text)
        except CaseError as error:
            self.columns.reject(row, name, str(error))
            return None

    def _strata(self) -> Sequence[str | None]:
        if not (strata := self.schema.strata):
            return self.blank
        if not strata.cuts:
            return self._labels(strata.column)
        return [None if x is None else strata.label(x) for x in self._limits(strata.column)]

    def _ineligible(self, strata: Sequence[str | None]) -> dict[int, str]:
        def judged(row: int, value: Value) -> bool:
            """A cell that could not be read rejects its case, and does not count as empty."""
            problems, faults = self.columns.problems, self.columns.table.faults
            return row not in (problems if value is None else faults)

        reasons: dict[int, str] = {}
        for name, rule in self.schema.eligible.items():
            read: Sequence[Value]
            if isinstance(rule, Range):
                numbers, limits, covered = self._numbers(name), self._limits(name), str(rule)
                outside = [x is None or x not in rule for x in limits]
                cells = self.columns.cells(name) if limits != numbers else []
                read = [
                    x if x == limit else cells[row]
                    for row, (x, limit) in enumerate(zip(numbers, limits, strict=True))
                ]
            else:
                read, covered = self.columns.labels(name, rule), listed(rule)
                outside = [label not in rule for label in read]
            for row in (row for row, out in enumerate(outside) if out and judged(row, read[row])):
                found = f"{name} is {_shown(read[row])}"
                reasons.setdefault(row, f"{found}, and the study covers only {covered}.")
        if self.schema.strata:
            for row in (
                row for row, stratum in enumerate(strata) if not stratum and judged(row, None)
            ):
                why = f"{self.schema.strata.column} is empty, so the case is in no stratum."
                reasons.setdefault(row, why)
        return reasons

    def _groups(self) -> Sequence[str | None]:
        name = self.schema.groups
        return self._labels(name) if name and name in self.columns else self.blank

    def _holdout_keys(self) -> Sequence[str | date | None]:
        """A cohort's cases need one. Cases that were sent to be scored may have none."""
        name = self.schema.holdout_date or self.schema.holdout_column
        if not name or name not in self.columns:
            return self.blank
        keys: Sequence[str | date | None]
        if self.schema.holdout_date:
            keys = self.columns.dates(name) if self.training else self.blank
        else:
            keys = self.columns.labels(name, ())
        for row, cell in enumerate(self.columns.cells(name)):
            if self.training and keys[row] is None and is_blank(cell):
                self.columns.reject(row, name, "the cell is empty, and [holdout] needs it.")
        return keys

    def _by_row(self, columns: Mapping[str, Sequence[T]]) -> list[dict[str, T]]:
        rows = zip(*columns.values(), strict=True) if columns else [()] * len(self.columns)
        return list(map(dict, map(zip, repeat(tuple(columns)), rows)))


def _copies(case: Case, fields: Mapping[str, Sequence[Any]]) -> tuple[Case, ...]:
    """As `replace` would make for each row, without a frozen class's call for every field."""
    names, defaults, copies = tuple(fields), vars(case), []
    for row in zip(*fields.values(), strict=True):
        own = defaults.copy()
        own.update(zip(names, row, strict=False))
        copies.append(copy := object.__new__(Case))
        object.__setattr__(copy, "__dict__", own)
    return tuple(copies)


def _shown(value: Value) -> str:
    if value is None:
        return "empty"
    return quoted(value) if isinstance(value, str) else f"{value:.10g}"


def _joined(problems: list[str]) -> str:
    rest = f" {len(problems) - 3} more cells are wrong." if len(problems) > 4 else ""
    return " ".join(problems[: 3 if rest else 4]) + rest
