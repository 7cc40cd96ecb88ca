"""The baseline table: the covariates by outcome and by split."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled
from thyroflow.tasks.evaluation.clusters import design_effect
from thyroflow.tasks.evaluation.estimate import shown
from thyroflow.tasks.report.figures import p_value
from thyroflow.tasks.report.sections import Table

_MOST_COVARIATES = 30
_MOST_LEVELS = 8


@dataclass(frozen=True)
class _Group:
    label: str
    cases: pd.DataFrame
    """Indexed by patient."""


def baseline_tables(training: Labelled | None, validation: Labelled) -> list[Table]:
    splits = [validation] if training is None else [training, validation]
    covariates = [
        name
        for name in splits[0].data.covariates
        if all(name in split.data.table for split in splits)
    ]
    names = covariates[:_MOST_COVARIATES]
    if not names or not sum(map(len, splits)):
        return []
    cases = pd.concat(
        [split.data.table[names] for split in splits if len(split)], ignore_index=True
    )
    outcome = np.concatenate([split.outcome for split in splits])
    trained = np.arange(len(cases)) < len(cases) - len(validation)
    # The two splits may each number their patients from 0.
    patients = pd.Series(2 * np.concatenate([split.patients for split in splits]) + trained)

    def group(label: str, rows: Bools) -> _Group:
        return _Group(f"{label} ({rows.sum():,} cases)", cases.set_index(patients)[rows])

    note = "Mean ± SD, median (quartiles) or cases (%)."
    if patients.duplicated().any():
        note += " Tests use all these cases, and allow for patients with several."
    if len(covariates) > len(names):
        note += f" These are the first {len(names)} of {len(covariates):,} covariates."
    pairs = {"outcome": (group("Negative", ~outcome), group("Positive", outcome))}
    if training is not None:
        pairs["split"] = (group("Training", trained), group("Validation", ~trained))
    return [
        Table(
            caption=f"Baseline by {by}. {note}",
            header=("Covariate", *(each.label for each in pair), "p", "Test"),
            rows=tuple(row for name in names for row in _rows(name, cases[name], pair)),
        )
        for by, pair in pairs.items()
    ]


def by_outcome(cases: Labelled, names: Sequence[str], caption: str) -> Table:
    """Any of the table's columns, described and tested as in the baseline table."""
    table = cases.data.table[list(names)].set_index(cases.patients)
    pair = [
        _Group(f"{label} ({rows.sum():,} cases)", table[rows])
        for label, rows in (("Negative", ~cases.outcome), ("Positive", cases.outcome))
    ]
    return Table(
        caption=caption,
        header=("Feature", *(each.label for each in pair), "p", "Test"),
        rows=tuple(row for name in names for row in _rows(name, table[name], pair)),
    )


def _rows(name: str, column: "pd.Series", groups: Sequence[_Group]) -> Iterator[tuple[str, ...]]:
    described = [group.cases[name].dropna() for group in groups]
    numeric = pd.api.types.is_numeric_dtype(column)
    if numeric and column.nunique() > 2:
        p, test = _compare_numbers(*described)
        yield (name, *(_summary(values, test == "Welch t") for values in described), p, test)
    else:
        counts = column.value_counts()
        if len(counts) > _MOST_LEVELS:
            # Rare values of such a column may be free text that points to a patient.
            counts = counts[counts >= 5].head(_MOST_LEVELS - 1)
        levels = sorted(counts.index)
        labels = [*(f"{level:g}" if numeric else str(level) for level in levels), "other"]
        cells = _tally(described, levels)
        rows = [
            (label, *(_percent(n, total) for n, total in zip(row, cells.sum(0), strict=True)))
            for label, row in zip(labels, cells, strict=True)
            if row.any()
        ]
        result = _compare_counts(cells, _count_effect(described, levels))
        if numeric and len(rows) == 2:
            yield (f"{name} = {rows[1][0]}", *rows[1][1:], *result)
        else:
            yield (name, "", "", *result)
            yield from ((f"    {label}", *shares, "", "") for label, *shares in rows)
    if column.isna().any():
        blanks = (_percent(group.cases[name].isna().sum(), len(group.cases)) for group in groups)
        yield ("    blank", *blanks, "", "")


def _tally(groups: Sequence["pd.Series"], levels: Sequence[object]) -> Ints:
    """(levels and then all others, groups)"""
    counts = np.array([[(values == level).sum() for values in groups] for level in levels], int)
    counts = counts.reshape(len(levels), len(groups))
    return np.vstack([counts, np.array([len(values) for values in groups]) - counts.sum(0)])


def _effect(groups: Sequence["pd.Series"], values: Floats) -> float:
    """The design effect of `values`, which run through the first group and then the second."""
    first, second = groups
    patients = np.concatenate([first.index, second.index])
    return design_effect(values, np.arange(len(values)) < len(first), patients)


def _count_effect(groups: Sequence["pd.Series"], levels: Sequence[object]) -> float:
    """Rao and Scott's first-order correction: a weighted mean of the levels' design effects."""
    labels = np.concatenate([values.to_numpy(object) for values in groups])
    members = [rows for level in levels if (rows := labels == level).any() and not rows.all()]
    if not members:
        return 1.0
    effects = [_effect(groups, rows.astype(float)) for rows in members]
    return float(np.average(effects, weights=[1 - rows.mean() for rows in members]))


def _compare_numbers(first: "pd.Series", second: "pd.Series") -> tuple[str, str]:
    if min(len(first), len(second)) < 3:
        return "", ""
    samples = first.to_numpy(float), second.to_numpy(float)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*N > 5000")
        normal = all(np.ptp(x) and stats.shapiro(x).pvalue > 0.05 for x in samples)
    values = np.concatenate(samples)
    if normal:
        p, test = stats.ttest_ind(*samples, equal_var=False).pvalue, "Welch t"
    else:
        p, test = stats.mannwhitneyu(*samples).pvalue, "Mann-Whitney"
        values = stats.rankdata(values)
    z = stats.norm.isf(max(p, 1e-300) / 2) / np.sqrt(_effect((first, second), values))
    return p_value(2 * stats.norm.sf(z)), test


def _compare_counts(counts: Ints, effect: float) -> tuple[str, str]:
    """The counts are divided by the design effect, to what independent cases they are worth."""
    counts = counts[counts.any(axis=1)]
    if len(counts) < 2 or not counts.any(axis=0).all():
        return "", ""
    chi_squared = stats.chi2_contingency(counts / effect)
    if chi_squared.expected_freq.min() >= 5:
        return p_value(chi_squared.pvalue), "chi-squared"
    counts = np.where(counts, np.maximum(np.rint(counts / effect), 1), 0).astype(int)
    if len(counts) == 2:
        return p_value(stats.fisher_exact(counts).pvalue), "Fisher"
    method = stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return p_value(stats.fisher_exact(counts, method=method).pvalue), "Fisher, simulated"


def _summary(values: "pd.Series", normal: bool) -> str:
    if values.empty:
        return ""
    if normal:
        return f"{_number(values.mean())} ± {_number(values.std())}"
    low, median, high = map(_number, values.quantile([0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"


def _number(value: float) -> str:
    return shown(value, ",.0f" if 100 <= abs(value) < 1e7 else ".3g")


def _percent(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})" if total else ""
