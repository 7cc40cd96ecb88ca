"""The comparison of candidates."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.learners.candidates import (
    LEAD,
    SIGNIFICANCE,
    Candidate,
    CandidateFindings,
    corrected_t_test,
)
from thyroflow.tasks.learners.design import Design
from thyroflow.tasks.learners.equation import EquationFindings
from thyroflow.tasks.learners.table_learner import TableFindings
from thyroflow.tasks.report.figures import BLUE, INK, SKY, finish, p_value, row_figure, table
from thyroflow.tasks.report.learners.logistic import odds_ratio_tables
from thyroflow.tasks.report.sections import Figure, Section, Table, Text


def candidates_section(findings: CandidateFindings) -> Section:
    candidates, aucs, best = findings.candidates, findings.aucs, findings.best
    text = (
        f'"{candidates[best].name}" is the registered model. A candidate replaces the base only if '
        f"its AUC leads by {LEAD:g} with an adjusted p under {SIGNIFICANCE:g}, on the "
        f"{aucs.shape[1]:,} folds that all share. Being chosen flatters its out-of-fold figures a "
        "little; no patient was judged by a choice that they had part in."
    )
    names = [c.name + (" (registered)" if at == best else "") for at, c in enumerate(candidates)]
    blocks = (Text(text=text), _boxes(names, aucs), _tests(candidates, aucs, findings.folds))
    return Section(title="Candidates", blocks=(*blocks, *_odds_ratios(findings)))


def _odds_ratios(findings: CandidateFindings) -> Iterator[Table]:
    """For each set of covariates that a candidate takes, whatever its learner."""
    chosen = findings.chosen.findings
    if not isinstance(chosen, TableFindings | EquationFindings):
        return
    training, added = chosen.training, findings.candidates[findings.best].add
    base = [name for name in training.data.covariates if name not in added]
    names: dict[tuple[str, ...], list[str]] = {}
    for candidate in findings.candidates:
        names.setdefault(tuple(dict.fromkeys((*base, *candidate.add))), []).append(candidate.name)
    for columns, takers in names.items():
        design = Design.of(training, columns).against_commonest() if columns else None
        for each in odds_ratio_tables(design, columns) if design is not None else ():
            yield each.model_copy(update={"caption": f"{listed(takers)}. {each.caption}"})


def _boxes(names: Sequence[str], aucs: Floats) -> Figure:
    fig, ax = row_figure(names, "AUC in a fold")
    fig.set_figheight(1.0 + 0.45 * len(names))
    ax.boxplot(
        list(aucs),
        positions=range(len(names)),
        orientation="horizontal",
        widths=0.55,
        manage_ticks=False,
        patch_artist=True,
        showmeans=True,
        boxprops={"facecolor": SKY, "edgecolor": BLUE},
        medianprops={"color": INK},
        meanprops={"marker": "D", "markerfacecolor": "white", "markeredgecolor": INK},
        flierprops={"markersize": 3, "markeredgecolor": BLUE},
    )
    caption = "AUC of each candidate on the same folds: quartiles, and the mean as a diamond."
    return finish(fig, "candidates", caption, pd.DataFrame(aucs.T, columns=list(names)))


def _tests(candidates: Sequence[Candidate], aucs: Floats, folds: int) -> Table:
    from scipy.special import stdtrit

    rows = []
    for at, (candidate, own) in enumerate(zip(candidates, aucs, strict=True)):
        gain = p = ""
        if at:
            error, unadjusted = corrected_t_test(own - aucs[0], folds)
            mean, margin = np.mean(own - aucs[0]), stdtrit(len(own) - 1, 0.975) * error
            gain = f"{Estimate(mean, mean - margin, mean + margin):.3f}"
            p = p_value(min(1, unadjusted * (len(candidates) - 1)))
        added = ", ".join(candidate.add)
        rows.append((candidate.name, candidate.learner_name, added, own.mean(), gain, p))
    heads = ["candidate", "learner", "adds", "mean AUC", "gain over the base", "adjusted p"]
    caption = (
        "Paired t-tests against the base, corrected for the overlap between folds (Nadeau and "
        "Bengio). The p-values are Bonferroni-adjusted; the 95% intervals are not."
    )
    return table(caption, pd.DataFrame(rows, columns=heads))
