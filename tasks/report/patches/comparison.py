"""Colour, refractive index and both side by side, and the four heads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.evaluation.auc import auc_difference, auc_interval
from thyroflow.tasks.patches.dataset import LABELS
from thyroflow.tasks.patches.learner import PatchFindings
from thyroflow.tasks.report.figures import p_value, table
from thyroflow.tasks.report.sections import Section, Table, Text


def comparison_section(findings: PatchFindings) -> Section:
    text = (
        "Each training patient was mapped by a network that did not see them, and scored by a head "
        "that did not see their fold. Sensitivity, specificity and accuracy here are at a risk of "
        "0.5, and p is from DeLong's paired test against the model. Every patch bears its case's "
        "outcome, also where it shows nothing of it, and large cases have more patches, so the "
        "figures per patch do not compare with those per case."
    )
    kind = findings.options.head
    used = " and ".join(LABELS[modality] for modality in findings.networks)
    used += " with covariates" if findings.training.data.covariates else ""
    out_of_fold = findings.out_of_fold
    models = {f"{used} (the model)": out_of_fold.risk, **out_of_fold.compared}
    heads = {f"{k} (the model)" if k == kind else k: r for k, r in findings.head_risks.items()}
    return Section(
        title="Modalities and heads",
        blocks=(
            Text(text=text),
            _per_case(findings, "Per case, out of fold", "from", models),
            per_patch(
                findings.training, findings.patches.counts, findings.patch_risks, "out of fold"
            ),
            _per_case(findings, "The four heads, out of fold", "head", heads),
        ),
    )


def _rates(outcome: np.ndarray, risk: Floats) -> dict[str, float]:
    right = (risk >= 0.5) == outcome
    return {
        "sensitivity": right[outcome].mean(),
        "specificity": right[~outcome].mean(),
        "accuracy": right.mean(),
    }


def _per_case(
    findings: PatchFindings, caption: str, header: str, risks: dict[str, Floats]
) -> Table:
    outcome, patients = findings.training.outcome, findings.training.patients
    own = findings.out_of_fold.risk
    rows = [
        {
            header: name,
            "AUC": f"{auc_interval(outcome, risk, patients):.3f}",
            **_rates(outcome, risk),
            "Brier score": np.mean((risk - outcome) ** 2),
            "p": ""
            if np.array_equal(risk, own)
            else p_value(auc_difference(outcome, risk, own, patients).p),
        }
        for name, risk in risks.items()
    ]
    return table(caption, pd.DataFrame(rows))


def per_patch(
    cases: Labelled, counts: Ints, by_modality: Mapping[Any, Floats], which: str
) -> Table:
    """`counts` has each case's number of patches."""
    outcome, patients = np.repeat(cases.outcome, counts), np.repeat(cases.patients, counts)
    risks = {LABELS[modality]: risk for modality, risk in by_modality.items()}
    if len(risks) > 1:
        risks["both (their mean)"] = np.mean(list(risks.values()), axis=0)
    rows = [
        {
            "from": name,
            "AUC": f"{auc_interval(outcome, risk, patients):.3f}",
            **_rates(outcome, risk),
        }
        for name, risk in risks.items()
    ]
    return table(f"Per patch, {which} ({len(outcome):,} patches)", pd.DataFrame(rows))
