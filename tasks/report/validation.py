"""The validation report: one page, its numbers as JSON, and each figure as SVG and CSV."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.estimate import Estimate, shown
from thyroflow.tasks.evaluation.evidence import Evidence
from thyroflow.tasks.evaluation.options import Limits
from thyroflow.tasks.evaluation.thresholds import Thresholds
from thyroflow.tasks.evaluation.verdict import GateResult
from thyroflow.tasks.report.baseline import baseline_tables
from thyroflow.tasks.report.cohort_size import cohort_size
from thyroflow.tasks.report.discrimination import discrimination
from thyroflow.tasks.report.operating_points import calls_of, operating_points
from thyroflow.tasks.report.page import Tile, render
from thyroflow.tasks.report.risk_curves import risk_curves
from thyroflow.tasks.report.sections import Figure, Section, Table, Topic
from thyroflow.tasks.tables.output import write_table


@dataclass(frozen=True)
class Validation:
    study: str
    version: int
    method: str
    learner: str
    cohort: str
    """Such as "the hold-out"."""
    synthetic: bool
    judgement: GateResult
    limits: Limits
    evidence: Evidence
    thresholds: Thresholds
    counts: Mapping[str, int]
    """The flow of patients, in order."""
    looks: int
    """Versions tried on this cohort, this one included."""
    notes: Sequence[str]
    """Warnings for the first screen."""
    training: Labelled | None
    out_of_fold: OutOfFold | None
    """With `training`, None where an existing version meets another cohort."""
    parameters: int
    """Candidate predictors; 0 where Riley's criteria do not apply."""
    sections: Sequence[Section]
    """The learner's."""
    provenance: Mapping[str, str]


def write_report(folder: Path, validation: Validation) -> dict[str, float]:
    """Write report.html, metrics.json and figures/, and return the metrics. All are finite."""
    v = validation
    parts = [
        _patients(v),
        discrimination(v.evidence, v.training, v.out_of_fold, v.thresholds),
        risk_curves(v.evidence),
        operating_points(v.evidence, v.thresholds),
    ]
    if v.training is not None and v.out_of_fold is not None:
        parts.append(cohort_size(v.training, v.out_of_fold, v.parameters))
    sections = [*(part.section for part in parts), *v.sections, _repeating(v)]
    metrics = v.thresholds.metrics() | {
        name: float(value)
        for part in parts
        for name, value in part.metrics.items()
        if math.isfinite(value)
    }

    _write_figures(folder / "figures", sections)
    document = {
        "study": v.study,
        "version": v.version,
        "synthetic": v.synthetic,
        **v.judgement.model_dump(mode="json"),
        "counts": {label: int(count) for label, count in v.counts.items()},
        "limits": v.limits.model_dump(),
        "metrics": metrics,
    }
    (folder / "metrics.json").write_text(json.dumps(document, indent=2, allow_nan=False))
    lead = f"Method {v.method} with learner {v.learner}, validated on {v.cohort}."
    page = render(
        "validation.html",
        f"{v.study}, version {v.version}{' (synthetic data)' if v.synthetic else ''}",
        f"{lead} Every case is generated: none comes from a patient." if v.synthetic else lead,
        sections,
        judgement=v.judgement,
        tiles=_tiles(v),
        looks=v.looks,
        notes=[*v.notes, *_caveats(v)],
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return metrics


def _caveats(v: Validation) -> Iterator[str]:
    """What a reader of the verdict alone would otherwise miss."""
    strata = v.thresholds.strata or {}
    if unserved := [f'"{name}"' for name, stratum in strata.items() if not stratum.points]:
        yield f"The model gives no risk in {', '.join(unserved)}. The table of strata says why."
    defaults = Limits().model_dump()
    if changed := [
        f"{key} = {value:g} (default {defaults[key]:g})"
        for key, value in v.limits.model_dump().items()
        if value != defaults[key]
    ]:
        yield f"The study changes the gate's limits: {', '.join(changed)}."


def _tiles(v: Validation) -> list[Tile]:
    def tile(label: str, estimate: Estimate, spec: str) -> Tile:
        value, low, high = (shown(n, spec) for n in (estimate.value, estimate.low, estimate.high))
        return Tile(label, value, "" if math.isnan(estimate.low) else f"({low} to {high})")

    served, rule = v.evidence.served, v.thresholds.rules[0]
    calls = calls_of(v.evidence, v.thresholds, rule, served)
    overall = v.thresholds.overall[0].threshold
    patients = len(set(v.evidence.cases.patients[served]))
    return [
        Tile("Patients judged", f"{patients:,}", f"{served.sum():,} cases"),
        tile("AUC", v.judgement.auc, ".2f"),
        Tile("Threshold", f"{overall:.3f}" if v.thresholds.strata is None else "by stratum", rule),
        tile("Sensitivity", calls.sensitivity, ".0%"),
        tile("Specificity", calls.specificity, ".0%"),
    ]


def _patients(v: Validation) -> Topic:
    flow = Table(
        caption="From the table to the verdict.",
        header=tuple(label[:1].upper() + label[1:] for label in v.counts),
        rows=(tuple(f"{count:,}" for count in v.counts.values()),),
    )
    evidence = v.evidence
    metrics = {
        "looks": v.looks,
        "cases.validation": len(evidence.cases),
        "cases.rejected": evidence.rejected,
        "cases.abstained": int((~evidence.served).sum()),
    }
    if v.training is not None:
        metrics["cases.training"] = len(v.training)
    blocks = (flow, *baseline_tables(v.training, evidence.cases))
    return Topic(Section(title="Patients", blocks=blocks), metrics)


def _repeating(v: Validation) -> Section:
    limits = ", ".join(f"{key} = {value:g}" for key, value in v.limits.model_dump().items())
    rows = (*v.provenance.items(), ("gate limits", limits))
    caption = "Beside this page are its numbers in metrics.json, and its figures as SVG and CSV."
    table = Table(caption=caption, header=("What", "Value"), rows=rows)
    return Section(title="Repeating this run", blocks=(table,))


def _write_figures(folder: Path, sections: Sequence[Section]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    taken: set[str] = set()
    for figure in (b for section in sections for b in section.blocks if isinstance(b, Figure)):
        # A name may hold a stratum or a candidate, which users spell.
        name = stem = re.sub(r"\W+", "-", figure.name.lower())[:50].strip("-") or "figure"
        number = 1
        while name in taken:
            name = f"{stem}-{(number := number + 1)}"
        taken.add(name)
        (folder / f"{name}.svg").write_text(figure.svg, encoding="utf-8")
        numbers = pd.DataFrame(list(figure.numbers.rows), columns=list(figure.numbers.header))
        write_table(numbers, folder / f"{name}.csv", ".csv")
