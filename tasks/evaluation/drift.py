"""What has moved between a version's training data and the cases of the last nights.

Something has drifted when it has moved by half a training SD, or its spread by a factor of 1.4,
with a Bonferroni p under 0.001. The tests compare two samples, since a small training set is
itself off by chance.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from thyroflow.tasks.core.dataset import Floats, Ints, Texts
from thyroflow.tasks.evaluation.clusters import cluster_size
from thyroflow.tasks.evaluation.estimate import two_sided_p
from thyroflow.tasks.evaluation.profile import CategoryProfile, NumberProfile, Profile

MIN_SHIFT = 0.5
MIN_SPREAD_RATIO = 1.4
MAX_P = 0.001


@dataclass(frozen=True)
class Drift:
    name: str
    """A column, "risk" or "rejected cases"."""
    shift: float
    """In training SDs; negative for a fall. For a change in spread, the change of the SD."""
    p: float
    """After Bonferroni's correction."""
    sentence: str


@dataclass(frozen=True)
class _Worth:
    """How many cases count as one independent case."""

    training: float
    recent: float


def find_drift(
    profile: Profile, recent: pd.DataFrame, risk: Floats, patients: Ints, rejected: int
) -> list[Drift]:
    """One entry for each thing that moved, worst first.

    `recent`, `risk` and `patients` hold the cases that were not rejected, row for row.
    """
    size = cluster_size(patients)
    worth = _Worth(training=profile.cluster_size or size, recent=size)
    tests = list(_tests(profile, recent, risk, rejected, worth))
    found = [test for test in tests if test is not None and test.p * len(tests) < MAX_P]
    surest: dict[str, Drift] = {}
    for drift in sorted(found, key=lambda drift: drift.p):
        surest.setdefault(drift.name, replace(drift, p=drift.p * len(tests)))
    return sorted(surest.values(), key=lambda drift: -abs(drift.shift))


def _tests(
    profile: Profile, recent: pd.DataFrame, risk: Floats, rejected: int, worth: _Worth
) -> Iterator[Drift | None]:
    """One item for each test: None where the shift is too small to need a p-value."""
    offered = profile.cases / max(1 - profile.rejected_share, 1e-9)
    before, now = (offered - profile.cases, offered), (rejected, len(recent) + rejected)
    yield _share("rejected cases", "The share of rejected cases", before, now, worth)
    yield from _number("risk", profile.risk, risk[~np.isnan(risk)], worth)

    columns = {name: column for name, column in profile.columns.items() if name in recent}
    numbers = [name for name, column in columns.items() if isinstance(column, NumberProfile)]
    values = dict(zip(numbers, recent[numbers].to_numpy(float, na_value=np.nan).T, strict=True))
    for name, column in columns.items():
        if isinstance(column, NumberProfile):
            present = values[name][~np.isnan(values[name])]
            yield from _number(name, column, present, worth)
        else:
            present = recent[name].dropna().to_numpy(str)
            yield from _category(name, column, present, worth)
        before = (profile.cases - column.count, profile.cases)
        now = (len(recent) - len(present), len(recent))
        yield _share(name, f"The share of blanks in {name}", before, now, worth)


def _category(
    name: str, column: CategoryProfile, values: Texts, worth: _Worth
) -> Iterator[Drift | None]:
    for level, count in column.counts.items():
        now = (int((values == level).sum()), len(values))
        yield _share(name, f'The share of "{level}" in {name}', (count, column.count), now, worth)
    # New values go unnamed: a column that slipped may hold IDs, and sentences go into alerts.
    now = (int(np.isin(values, list(column.counts), invert=True).sum()), len(values))
    yield _share(name, f"The share of new categories in {name}", (0, column.count), now, worth)


def _number(
    name: str, column: NumberProfile, values: Floats, worth: _Worth
) -> Iterator[Drift | None]:
    if not (column.count and len(values)):
        return
    bins = column.binned(values)
    moved = _ranks(name, column, values, bins, worth)
    yield moved
    # Ranks say little where most cases share one value, as in a 0/1 column.
    if (common := column.tied_with(column.median)) >= column.count / 2:
        now = (int((values == column.median).sum()), len(values))
        subject = f"The share of cases with {name} = {column.median:.4g}"
        yield _share(name, subject, (common, column.count), now, worth)
    else:
        # Values that have moved crowd into the outer bins, which then hide their spread.
        yield None if moved else _spread(name, column, values, bins, worth)


def _ranks(
    name: str, column: NumberProfile, values: Floats, bins: Ints, worth: _Worth
) -> Drift | None:
    """Mann and Whitney's test, and a shift in normal scores: no outlier makes or hides either."""
    shift = float(bins @ column.normal_scores) / len(values)
    if abs(shift) <= MIN_SHIFT:
        return None
    summary, now, was = "median", np.median(values), column.median
    if now == was:
        summary, now, was = "mean", values.mean(), column.mean
    sentence = (
        f"{'The risk' if name == 'risk' else name} has {'risen' if shift > 0 else 'fallen'} by "
        f"{abs(shift):.1f} training SDs: its {summary} is {now:.4g}, against {was:.4g} in training."
    )
    return Drift(name, shift, _mann_whitney(np.array(column.bins), bins, worth), sentence)


def _spread(
    name: str, column: NumberProfile, values: Floats, bins: Ints, worth: _Worth
) -> Drift | None:
    """The SD of the normal scores, and the same test on their distances from the middle."""
    scores = column.normal_scores
    ratio = math.sqrt(bins @ (scores - bins @ scores / len(values)) ** 2 / len(values))
    if 1 / MIN_SPREAD_RATIO <= ratio <= MIN_SPREAD_RATIO:
        return None
    outwards = np.argsort(np.abs(scores), kind="stable")
    p = _mann_whitney(np.array(column.bins)[outwards], bins[outwards], worth)
    low, high = np.quantile(values, [0.05, 0.95])
    sentence = (
        f"The spread of {'the risk' if name == 'risk' else name} has "
        f"{'widened' if ratio > 1 else 'narrowed'}: nine in ten cases lie from {low:.4g} to "
        f"{high:.4g}, against {column.quantiles[1]:.4g} to {column.quantiles[-2]:.4g} in training."
    )
    return Drift(name, ratio - 1, p, sentence)


def _mann_whitney(before: Ints, now: Ints, worth: _Worth) -> float:
    """The two-sided p of two samples that are counted in the same rising bins."""
    above = float(now @ (before.cumsum() - before / 2)) / (before.sum() * now.sum())
    trained, seen = before.sum() / worth.training, now.sum() / worth.recent
    # Ties only lower the variance, so leaving them out is safe.
    return two_sided_p((above - 0.5) / math.sqrt((trained + seen + 1) / (12 * trained * seen)))


def _share(
    name: str, subject: str, before: tuple[float, float], now: tuple[int, int], worth: _Worth
) -> Drift | None:
    """Fisher's exact test on two (count, total) pairs."""
    if not (before[1] and now[1]):
        return None
    was, share = before[0] / before[1], now[0] / now[1]
    # Half a case keeps the SD above 0 for what never, or always, happened in training.
    smoothed = (before[0] + 0.5) / (before[1] + 1)
    shift = (share - was) / math.sqrt(smoothed * (1 - smoothed))
    if abs(shift) <= MIN_SHIFT:
        return None
    from scipy.stats import fisher_exact

    counts = [
        [round(count / size), round((total - count) / size)]
        for (count, total), size in ((before, worth.training), (now, worth.recent))
    ]
    sentence = f"{subject} is {share:.0%}, against {was:.0%} in training."
    return Drift(name, shift, float(fisher_exact(counts).pvalue), sentence)
