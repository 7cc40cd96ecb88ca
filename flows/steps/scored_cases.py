"""Scored cases that have a diagnosis, in the names, units and labels of today's cohort."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from thyroflow.flows.context import StudyContext
from thyroflow.flows.orchestration.schedule import zone_of
from thyroflow.flows.steps.extraction import Extraction
from thyroflow.flows.steps.feature_cache import cache_key
from thyroflow.registry.meanings import Meaning, number_in
from thyroflow.registry.outcomes import diagnosed_cases
from thyroflow.registry.records import CaseRecord
from thyroflow.registry.reviews import box_of, reviewed_cells, reviews_of, scored_box
from thyroflow.registry.scores import ScoreRecord, stored_values
from thyroflow.registry.versions import find_version
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.errors import InputError, ReasonCode
from thyroflow.tasks.core.extractor import Features
from thyroflow.tasks.core.outline import DOUBTS
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.core.text import header_key, listed, quoted
from thyroflow.tasks.study.scored_spec import Conversion, ScoredSpec
from thyroflow.tasks.tables.cases import case_from_cells
from thyroflow.tasks.tables.cells import spelt
from thyroflow.tasks.tables.labels import label_key
from thyroflow.tasks.tables.quantities import quantity

_FEWEST = 5
_STRAY_SHARE = 1 / 3
"""Of a version's cases. Fewer that lie far from the cohort's are slips, not another unit."""


@dataclass(frozen=True)
class ScoredCases:
    cases: Sequence[Case]
    """Those that the cohort does not have itself."""
    unlabelled: int
    """With an outcome that the study no longer names."""
    left_out: dict[str, int]
    """By the report's label."""


def scored_cases(context: StudyContext, extraction: Extraction) -> ScoredCases:
    """Stops where they would be mixed with the cohort in other units, or be lost by a renaming."""
    cohort, spec = context.cohort, context.study.scored
    with context.read() as tx:
        diagnosed, in_doubt = diagnosed_cases(tx, cohort.schema)
    # Where a scored case has since been copied into the cohort, the cohort's row counts.
    own = {(case.case_id, case.patient_id) for case in cohort.cases if case.outcome is not None}
    known = [(score, outcome) for score, outcome in diagnosed if outcome is not None]
    new = [(s, outcome) for s, outcome in known if (s.case_id, s.patient_id) not in own]
    wanted = [(s, outcome) for s, outcome in new if s.version not in spec.exclude_versions]
    outlines = _outline_cells(context, [score for score, _ in wanted])
    unconfirmed = len(wanted) - len(outlines)
    excluded, wanted = len(new) - len(wanted), [each for each in wanted if each[0].id in outlines]
    records = [
        replace(_translated(context, score, outlines[score.id]), outcome=outcome)
        for score, outcome in wanted
    ]

    by_version = defaultdict[int, list[CaseRecord]](list)
    for (score, _), record in zip(wanted, records, strict=True):
        by_version[score.version].append(record)
    for version, rows in sorted(by_version.items()):
        for fault, cure in _mismatches(context, version, rows):
            raise InputError(
                f"{len(rows):,} diagnosed cases that version {version} scored no longer match the "
                f"cohort: {fault}. Under [scored] in the study file, write {cure}, or "
                f"exclude_versions = [{version}] to train without them."
            )
    cases = [_recall(context, extraction, s, r) for (s, _), r in zip(wanted, records, strict=True)]
    left_out = {
        "scored, and excluded under [scored]": excluded,
        "scored, with no outline that a person drew or confirmed": unconfirmed,
        "scored by hand, with inputs in doubt": in_doubt,
    }
    return ScoredCases(cases, len(diagnosed) - len(known), left_out)


def _outline_cells(
    context: StudyContext, scores: Sequence[ScoreRecord]
) -> dict[int, dict[str, str]]:
    """By score, what reviewers add to its row. An outliner must not learn from its own guesses."""
    guesses = [s for s in scores if s.reason_code in DOUBTS or (s.outline and s.outline.automatic)]
    found: dict[int, dict[str, str]] = {score.id: {} for score in scores}
    with context.read() as tx:
        reviews = reviews_of(tx, {score.case_id for score in guesses})
        for score in guesses:
            own = reviews.get((score.case_id, score.patient_id), [])
            if cells := reviewed_cells(tx, own, score.record):
                found[score.id] = cells
            else:
                del found[score.id]
    return found


def _translated(context: StudyContext, score: ScoreRecord, outline: dict[str, str]) -> CaseRecord:
    record = _renamed(score.record, context.study.scored)
    cells = record.cells | outline
    for rule in _rules(context.study.scored, score.version):
        applies = not rule.until or score.at.astimezone(zone_of(context.study)).date() <= rule.until
        if not applies or rule.column not in cells:
            continue
        if rule.factor and (found := quantity(cells[rule.column])):
            value = float(f"{found.number.value * rule.factor:.12g}")
            cells[rule.column] = f"{found.bound}{spelt(value)}"
        labels = {label_key(old): new for old, new in rule.labels.items()}
        cells[rule.column] = labels.get(label_key(cells[rule.column]), cells[rule.column])
    return replace(record, cells=cells)


def _renamed(record: CaseRecord, spec: ScoredSpec) -> CaseRecord:
    names = {header_key(old): new for new, old in spec.rename.items() if new not in record.cells}

    def renamed(by_column: dict[str, str]) -> dict[str, str]:
        return {names.get(header_key(name), name): cell for name, cell in by_column.items()}

    return replace(record, cells=renamed(record.cells), digests=renamed(record.digests))


def _rules(spec: ScoredSpec, version: int) -> list[Conversion]:
    return [rule for rule in spec.convert if version in rule.versions]


def _mismatches(
    context: StudyContext, version: int, rows: Sequence[CaseRecord]
) -> Iterator[tuple[str, str]]:
    """Each fault, and the line of the study file that mends it."""
    schema, spec = context.cohort.schema, context.study.scored
    cohort = [CaseRecord.of(case) for case in context.cohort.cases if not case.problem]
    with context.read() as tx:
        then = Meaning.of_version(tx, version)
    had = {name for row in rows for name in row.cells}
    present = {
        *map(header_key, had),
        *(header_key(n) for n, h in schema.columns.items() if h in had),
    }
    required = [column.name for column in context.extractor.columns() if column.required]
    for name in (*schema.needed, *required):
        # The nightly tables need not have had a covariate that their version dropped.
        if header_key(name) not in present and name not in then.schema.needed:
            gone = [old for old in then.schema.needed if old in had and old not in schema.needed]
            old = gone[0] if len(gone) == 1 else "THEIR NAME FOR IT"
            yield f"they have no column {name}", f'rename = {{ "{name}" = "{old}" }}'

    then = replace(then, cases=[_renamed(case, spec) for case in then.cases])
    factors = Meaning(schema, cohort).factors(then)
    for name in schema.needed:
        stated = [rule.factor for rule in _rules(spec, version) if rule.column == name]
        cure = partial(_conversion, name, version)
        if 1 in stated:
            continue
        if name in schema.spellings:
            if strays := _stray_labels(name, rows, schema.spellings[name]):
                pairs = ", ".join(f'"{label}" = "..."' for label in strays[:_FEWEST])
                seen = listed(map(quoted, strays), _FEWEST)
                fault = f"their {name} is often {seen}, which the cohort never has"
                yield fault, cure(f"labels = {{ {pairs} }}") + " (factor = 1 keeps them)"
        elif (by := factors.get(name)) and not any(f and 0.9 < f / by < 1.1 for f in stated):
            fault = f"the cohort's {name} is {by:.3g} times what it was then"
            yield fault, cure(f"factor = {by:.3g}")
        elif medians := _stray_numbers(name, rows, cohort):
            fault = f"their {name} is about {medians[0]:.3g}, and the cohort's {medians[1]:.3g}"
            yield fault, cure("factor = ...") + " (1 if the unit is the same)"


def _conversion(column: str, version: int, how: str) -> str:
    return f'convert = [{{ column = "{column}", {how}, versions = [{version}] }}]'


def _stray_labels(name: str, rows: Sequence[CaseRecord], labels: Sequence[str]) -> list[str]:
    known = set(map(label_key, labels))
    cells = [cell for row in rows if (cell := row.cells.get(name))]
    strays = [cell for cell in cells if label_key(cell) not in known]
    return sorted(set(strays)) if _are_many(len(strays), len(cells)) else []


def _stray_numbers(
    name: str, rows: Sequence[CaseRecord], cohort: Sequence[CaseRecord]
) -> tuple[float, float] | None:
    """The median of the strays and of the cohort, if many lie twice as far out as its bulk."""
    own, usual = (np.array([number_in(row, name) for row in each]) for each in (rows, cohort))
    own, usual = own[own > 0], usual[usual > 0]
    if len(usual) < _FEWEST:
        return None
    low, middle, high = np.quantile(usual, [0.05, 0.5, 0.95])
    strays = own[(own < low / 2) | (own > 2 * high)]
    return (float(np.median(strays)), middle) if _are_many(len(strays), len(own)) else None


def _are_many(strays: int, cases: int) -> bool:
    return strays >= max(_FEWEST, _STRAY_SHARE * cases)


def _recall(
    context: StudyContext, extraction: Extraction, score: ScoreRecord, record: CaseRecord
) -> Case:
    """Without its files, the features that it was scored on stand in."""
    case, extractor = extraction.recall(record, context.cohort.schema), extraction.extractor
    as_scored = case
    if score.outline and scored_box(score) == box_of(record.cells):
        # The outliner is in the key, and changes nothing of what was measured on that outline.
        extractor = extractor.with_networks(outliner=StoredNetwork(b"", score.outline.outliner))
        then = case_from_cells(score.record.cells, "", context.cohort.schema, extractor, None)
        as_scored = replace(then, digests=case.digests)
    revisions = range(extractor.comparable_since, extractor.revision + 1)
    comparable = {cache_key(extractor, as_scored, revision) for revision in revisions}
    if not (case.has_problem(ReasonCode.FILES_GONE) and score.cache_key in comparable):
        return case
    features = extraction.cache.get(str(score.cache_key))
    if features is None and not extractor.needs_arrays:
        with context.read() as tx:
            values, schema = stored_values(tx, score), find_version(tx, score.version).schema
        covariates = {*schema.covariates, *schema.added}
        numbers = {name: v for name, v in values.items() if isinstance(v, int | float)}
        features = Features({name: v for name, v in numbers.items() if name not in covariates})
    if features is None:
        return case
    return replace(case, features=replace(features, outline=None), problem=None)
