"""Several learners on the same folds, of which one replaces the base only with a real lead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import SerializeAsAny

from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.executor import Executor
from thyroflow.tasks.core.learner import Fit, Learner
from thyroflow.tasks.core.options import Options
from thyroflow.tasks.core.text import suggestion
from thyroflow.tasks.evaluation.auc import fold_aucs

BASE = "base"
LEAD = 0.01
"""The least gain in mean AUC that is worth another model."""
SIGNIFICANCE = 0.2
"""Two-sided, so one chance in ten. At 0.05, 200 patients forgo a lead of 0.1."""


class Candidate(Options):
    name: str
    learner_name: str
    learner: SerializeAsAny[Learner]
    add: tuple[str, ...] = ()
    """Columns or ratios that it takes as covariates besides the study's."""

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        data = training.data
        for column in self.add:
            if column not in data.table:
                raise InputError(
                    f"[model.candidates] {self.name}: there is no column or ratio called "
                    f"{column}.{suggestion(column, data.table.columns)}"
                )
        added = (column for column in self.add if column not in data.features)
        data = replace(data, covariates=tuple(dict.fromkeys((*data.covariates, *added))))
        return self.learner.fit(replace(training, data=data), executor)


@dataclass(frozen=True)
class CandidateFindings:
    candidates: Sequence[Candidate]
    aucs: Floats
    """(candidates, shared folds), with the base first."""
    folds: int
    """In one repeat."""
    best: int
    chosen: Fit


class Candidates(Learner):
    candidates: tuple[Candidate, ...]
    """The base comes first."""

    def added_columns(self) -> tuple[str, ...]:
        names = (n for each in self.candidates for n in (*each.add, *each.learner.added_columns()))
        return tuple(dict.fromkeys(names))

    def groups_column(self) -> str | None:
        return self.candidates[0].learner.groups_column()

    def fit(self, training: Labelled, executor: Executor) -> Fit:
        fits = [candidate.fit(training, executor) for candidate in self.candidates]
        aucs = _aucs_on_shared_folds(fits, training)
        folds = int(fits[0].out_of_fold.folds.max()) + 1
        best = choose(aucs, folds)
        findings = CandidateFindings(self.candidates, aucs, folds, best, fits[best])
        return replace(fits[best], findings=findings)


def choose(aucs: Floats, folds: int) -> int:
    """The best of the candidates that clearly beat the base, or else the base."""
    means = aucs.mean(axis=1)
    ahead = [
        at
        for at in range(1, len(aucs))
        if means[at] - means[0] >= LEAD and adjusted_p(aucs, at, folds) < SIGNIFICANCE
    ]
    return max(ahead, key=lambda at: means[at], default=0)


def adjusted_p(aucs: Floats, at: int, folds: int) -> float:
    """Of a candidate against the base, with Bonferroni's allowance for the others."""
    return min(1.0, (len(aucs) - 1) * corrected_t_test(aucs[at] - aucs[0], folds)[1])


def _aucs_on_shared_folds(fits: Sequence[Fit], training: Labelled) -> Floats:
    """(candidates, folds), over the repeats that all ran and the cases that all gave a risk."""
    repeats = min(len(fit.out_of_fold.folds) for fit in fits)
    folds = fits[0].out_of_fold.folds[:repeats]
    if not all(np.array_equal(fit.out_of_fold.folds[:repeats], folds) for fit in fits):
        raise InputError(
            "[model.candidates]: these learners divide the patients into different folds, so they "
            "cannot be compared. Train them as separate studies."
        )
    risks = np.array([fit.out_of_fold.risks[:repeats] for fit in fits])
    risks[:, np.isnan(risks).any(axis=0)] = np.nan
    aucs = np.array([fold_aucs(training.outcome, each, folds) for each in risks])
    aucs = aucs[:, ~np.isnan(aucs[0])]
    if aucs.shape[1] < 2:
        raise InputError(
            "[model.candidates]: too few training cases have a risk from every candidate to "
            "compare them. Fill in the blanks in the columns of the equation."
        )
    return aucs


def corrected_t_test(differences: Floats, folds: int) -> tuple[float, float]:
    """The standard error of the mean of per-fold differences, and its two-sided p-value.

    Folds share most of their training patients, so Nadeau and Bengio (Machine Learning 2003) add
    the ratio of held-out to training cases to the usual 1/n.
    """
    from scipy.special import stdtr

    count, mean = len(differences), float(differences.mean())
    error = float(np.sqrt((1 / count + 1 / (folds - 1)) * differences.var(ddof=1)))
    return error, float(2 * stdtr(count - 1, -abs(mean) / error) if error else mean == 0)
