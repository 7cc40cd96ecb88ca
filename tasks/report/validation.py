"""The validation report: one page, its numbers as JSON, and each figure as SVG and CSV."""

import html
import json
import math
from collections.abc import Iterator
from pathlib import Path

from thyroflow.tasks.core.dataset import Labelled
from thyroflow.tasks.evaluation.estimate import Estimate, shown
from thyroflow.tasks.evaluation.options import Limits, loosened
from thyroflow.tasks.report.baseline import baseline_tables
from thyroflow.tasks.report.checklist import paper_section
from thyroflow.tasks.report.cohort_size import cohort_size
from thyroflow.tasks.report.comparators import comparators
from thyroflow.tasks.report.discrimination import discrimination
from thyroflow.tasks.report.files import write_figures_and_tables
from thyroflow.tasks.report.operating_points import call_of, calls_of, operating_points
from thyroflow.tasks.report.page import Tile, render
from thyroflow.tasks.report.patches.validation import patch_sections
from thyroflow.tasks.report.patient_flow import abstentions_table, flow_diagram, missing_values
from thyroflow.tasks.report.risk_curves import risk_curves
from thyroflow.tasks.report.sections import Section, Table, Topic, flat
from thyroflow.tasks.report.subgroups import subgroups
from thyroflow.tasks.report.validation_run import Validation

__all__ = ["Validation", "write_report"]


def write_report(folder: Path, validation: Validation) -> dict[str, float]:
    """Write report.html, metrics.json and figures/, and return the metrics. All are finite."""
    v = validation
    evidence, call = v.evidence, call_of(v.evidence, v.thresholds, v.thresholds.rules[0])
    # Under cross-validation the training cases are the judged ones, and are shown once.
    apart = None if evidence.cross_validated else v.training
    parts = [
        _patients(v, apart),
        discrimination(evidence, apart, v.out_of_fold, v.thresholds),
        risk_curves(evidence),
        operating_points(evidence, v.thresholds, v.training, v.out_of_fold),
        *comparators(evidence, call, v.report.compare),
        *subgroups(evidence, call, v.report.subgroups),
    ]
    if v.training is not None and v.out_of_fold is not None:
        parts.append(cohort_size(v.training, v.out_of_fold, v.parameters))
    own = [*v.sections, *patch_sections(evidence.cases, evidence.patches)]
    drafted = [*(part.section for part in parts), *own, paper_section(v), _repeating(v)]
    sections = [section.without_empty_columns() for section in drafted]
    metrics = v.thresholds.metrics() | {
        name: float(value)
        for part in parts
        for name, value in part.metrics.items()
        if math.isfinite(value)
    }

    write_figures_and_tables(folder, sections)
    document = {
        "study": v.study,
        "version": v.version,
        "synthetic": v.synthetic,
        "date": v.day.isoformat(),
        "evidence": _kind(v),
        **v.judgement.model_dump(mode="json"),
        "counts": {label: int(count) for label, count in v.counts.items()},
        "limits": v.limits.model_dump(),
        "metrics": metrics,
    }
    (folder / "metrics.json").write_text(json.dumps(document, indent=2, allow_nan=False))
    where = f"validated on {v.cohort}"
    if not any(v.counts.values()):
        where = "not yet validated here"
    elif evidence.cross_validated:
        where = f"judged by cross-validation on {'its own cohort' if v.on_holdout else v.cohort}"
    lead = f"Method {v.method} with learner {v.learner}, {where}. Written on {v.day}."
    page = render(
        "validation.html",
        f"{v.study}, version {v.version}{' (synthetic data)' if v.synthetic else ''}",
        f"{lead} Every case is generated: none comes from a patient." if v.synthetic else lead,
        sections,
        judgement=v.judgement,
        tiles=_tiles(v),
        looks=v.looks,
        kind=_kind(v),
        notes=[*v.notes, *_caveats(v)],
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return metrics


def name_cohort(folder: Path, validation: Validation, name: str) -> None:
    """In a written report, call the cohort by its file's name."""
    page = folder / "report.html"
    coded, named = f" on {validation.cohort}.", f" on {html.escape(name)}."
    page.write_text(page.read_text(encoding="utf-8").replace(coded, named, 1), encoding="utf-8")


def _kind(v: Validation) -> str:
    if v.evidence.cross_validated:
        return "cross-validation"
    return "hold-out" if v.on_holdout else "another cohort"


def _caveats(v: Validation) -> Iterator[str]:
    """What a reader of the verdict alone would otherwise miss."""
    if v.imported:
        yield (
            "This model was trained in another home, and came with no list of its patients. "
            "Only you can know that these are others."
        )
    strata = v.thresholds.strata or {}
    if unserved := [f'"{name}"' for name, stratum in strata.items() if not stratum.points]:
        yield f"The model gives no risk in {', '.join(unserved)}. The table of strata says why."
    defaults = Limits().model_dump()
    if changed := [
        f"{key} = {value:g} (default {defaults[key]:g})"
        for key, value in v.limits.model_dump().items()
        if value != defaults[key] and key != "approvals"
    ]:
        verb = "loosens" if loosened(v.limits.model_dump()) else "changes"
        yield f"The study {verb} the gate's limits: {', '.join(changed)}."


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


def _patients(v: Validation, apart: Labelled | None) -> Topic:
    evidence = v.evidence
    metrics: dict[str, float] = {
        "looks": v.looks,
        "cases.validation": len(evidence.cases),
        "cases.rejected": evidence.rejected,
        "cases.abstained": int((~evidence.served).sum()),
    }
    if v.training is not None:
        metrics["cases.training"] = len(v.training)
    if found := v.judgement.abstentions:
        shares = {"positive": found.positive_share, "negative": found.negative_share}
        metrics |= {f"abstained.{outcome}_share": share for outcome, share in shares.items()}
        metrics |= flat("abstained.auc", found.auc)
    blocks = (
        *([flow_diagram(v.counts, v.training, evidence)] if any(v.counts.values()) else []),
        *([abstentions_table(found)] if found else []),
        *baseline_tables(apart, evidence.cases),
        missing_values(apart, evidence, v.report.columns),
    )
    return Topic(Section(title="Patients", blocks=blocks), metrics)


def _repeating(v: Validation) -> Section:
    limits = ", ".join(f"{key} = {value:g}" for key, value in v.limits.model_dump().items())
    rows = (*v.provenance.items(), ("gate limits", limits))
    caption = "Beside this page are its numbers in metrics.json, its figures and its tables."
    table = Table(caption=caption, header=("What", "Value"), rows=rows)
    return Section(title="Repeating this run", blocks=(table,))
