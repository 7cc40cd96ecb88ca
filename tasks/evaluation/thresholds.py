"""Thresholds from out-of-fold risks, and the strata in which the model abstains."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from thyroflow.tasks.core.dataset import Bools, Labelled
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.evaluation.auc import auc, fold_aucs, patients_by_outcome
from thyroflow.tasks.evaluation.estimate import Number, shown
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.evaluation.roc import best_threshold
from thyroflow.tasks.evaluation.rules import Rule, parse_rule

MIN_STRATUM_PATIENTS = 10
"""Of each outcome, for a stratum to be judged and to get its own thresholds."""


class Point(BaseModel, frozen=True):
    """A threshold, and how it did on the out-of-fold risks."""

    rule: str
    threshold: float
    sensitivity: Number
    specificity: Number
    spread: tuple[float, float] | None = None
    """The middle 95% of the thresholds that single repeats of the folds would give."""
    fixed: bool = False
    """Set in the study file, not learnt."""


class Stratum(BaseModel, frozen=True):
    positives: int
    negatives: int
    """Training patients."""
    auc: Number
    """Out of fold, as the mean over folds."""
    points: tuple[Point, ...] = ()
    """Empty where the model abstains."""
    reason: str = ""
    """Why it abstains."""
    borrowed: bool = False
    """Too small to judge, and served with the overall thresholds."""


class Thresholds(BaseModel, frozen=True):
    overall: tuple[Point, ...]
    strata: dict[str, Stratum] | None = None
    """None for a cohort that is not divided."""

    @property
    def rules(self) -> tuple[str, ...]:
        """The first one makes the call."""
        return tuple(point.rule for point in self.overall)

    def of(self, stratum: str | None) -> Mapping[str, float] | None:
        """Each rule's threshold, or None where the model abstains."""
        points = self.overall
        if self.strata is not None:
            found = self.strata.get(stratum or "")
            points = found.points if found else ()
        return {point.rule: point.threshold for point in points} or None

    def why_not(self, stratum: str | None) -> str:
        """Why the model abstains in `stratum`; empty where it does not."""
        if self.strata is None:
            return ""
        if not stratum:
            return "The column that divides the cohort into strata is blank."
        if stratum not in self.strata:
            return f'No training patient was in stratum "{stratum}".'
        return self.strata[stratum].reason

    def metrics(self) -> dict[str, float]:
        groups = {"threshold": self.overall} | {
            f"threshold.{name}": stratum.points for name, stratum in (self.strata or {}).items()
        }
        return {
            f"{prefix}.{point.rule}{suffix}": value
            for prefix, points in groups.items()
            for point in points
            for suffix, value in (
                ("", point.threshold),
                (".sensitivity", point.sensitivity),
                (".specificity", point.specificity),
            )
            if math.isfinite(value)
        }


def choose_thresholds(
    spec: ThresholdSpec, training: Labelled, out_of_fold: OutOfFold, limits: Limits
) -> Thresholds:
    rules = {name: parse_rule(name) for name in spec.rules}
    cases = _Cases(training, out_of_fold)
    overall = tuple(cases.learn(name, rule) for name, rule in rules.items())
    strata = training.data.strata
    names = [] if strata is None else [str(name) for name in np.unique(strata) if name]
    fixed = dict(zip(_named("fixed", spec.fixed, names), spec.fixed.values(), strict=True))
    listed = _named("serve_strata", spec.serve_strata, names)
    if strata is None:
        return Thresholds(overall=overall)

    # Without a `fixed` rule, a stratum's fixed threshold can only be meant for the call.
    fixable = next((name for name, rule in rules.items() if rule.kind == "fixed"), spec.rules[0])
    judged = {}
    for name in names:
        members = _Cases(training, out_of_fold, strata == name)
        stratum = _judge(name, members, name in listed, limits)
        points = []
        for point in () if stratum.reason else overall:
            if point.rule == fixable and name in fixed:
                points.append(members.at(point.rule, fixed[name], fixed=True))
            elif stratum.borrowed:
                points.append(members.at(point.rule, point.threshold, fixed=point.fixed))
            else:
                points.append(members.learn(point.rule, rules[point.rule]))
        judged[name] = stratum.model_copy(update={"points": tuple(points)})
    return Thresholds(overall=overall, strata=judged)


class _Cases:
    """The training cases among `rows` that have out-of-fold risks."""

    def __init__(self, training: Labelled, out_of_fold: OutOfFold, rows: Bools | None = None):
        risk = out_of_fold.risk
        rows = np.ones(len(training), bool) if rows is None else rows
        self.patients = patients_by_outcome(training.outcome[rows], training.patients[rows])
        rows = rows & ~np.isnan(risk)
        self.outcome, self.risk = training.outcome[rows], risk[rows]
        self.risks, self.folds = out_of_fold.risks[:, rows], out_of_fold.folds[:, rows]

    def auc(self) -> float:
        # Pooled over folds it is biased downwards.
        each = fold_aucs(self.outcome, self.risks, self.folds)
        return auc(self.outcome, self.risk) if np.isnan(each).all() else float(np.nanmean(each))

    def learn(self, name: str, rule: Rule) -> Point:
        if rule.kind == "fixed":
            return self.at(name, rule.level, fixed=True)
        if self.outcome.all() or not self.outcome.any():
            raise InputError(
                f'The threshold rule "{name}" needs training cases of both outcomes that have a '
                'risk. Add patients, or set rules = ["fixed:0.5"] under [thresholds].'
            )
        if rule.kind == "max-f1":
            repeats = [self._mean_over_folds(rule, repeat) for repeat in range(len(self.risks))]
            threshold = float(np.mean(repeats))
        else:
            repeats = [best_threshold(rule, self.outcome, risk) for risk in self.risks]
            threshold = best_threshold(rule, self.outcome, self.risk)
        low, high = np.quantile(repeats, [0.025, 0.975]).tolist()
        return self.at(name, threshold, spread=(low, high) if len(repeats) > 1 else None)

    def at(
        self,
        name: str,
        threshold: float,
        *,
        spread: tuple[float, float] | None = None,
        fixed: bool = False,
    ) -> Point:
        right = (self.risk >= threshold) == self.outcome
        sensitivity, specificity = (
            float(right[rows].mean()) if rows.any() else math.nan
            for rows in (self.outcome, ~self.outcome)
        )
        return Point(
            rule=name,
            threshold=threshold,
            sensitivity=sensitivity,
            specificity=specificity,
            spread=spread,
            fixed=fixed,
        )

    def _mean_over_folds(self, rule: Rule, repeat: int) -> float:
        risk, folds = self.risks[repeat], self.folds[repeat]
        each = [
            best_threshold(rule, self.outcome[folds == fold], risk[folds == fold])
            for fold in np.unique(folds[self.outcome])
        ]
        return float(np.mean(each))


def _judge(name: str, cases: _Cases, listed: bool, limits: Limits) -> Stratum:
    positives, negatives = cases.patients
    value = cases.auc()
    small = min(positives, negatives) < MIN_STRATUM_PATIENTS
    counted = f"{positives} positive and {negatives} negative training patients"
    if not len(cases.risk):
        reason = f'No model could be fitted for stratum "{name}", which had {counted}.'
    elif small and not listed:
        reason = (
            f'Stratum "{name}" is too small to judge: it had {counted}, and needs '
            f"{MIN_STRATUM_PATIENTS} of each, or a place in serve_strata under [thresholds]."
        )
    elif small or value >= limits.min_stratum_auc:
        reason = ""
    else:
        reason = (
            f'The model does not tell the outcomes apart in stratum "{name}": its out-of-fold '
            f"AUC there is {shown(value, '.3f')}, under {limits.min_stratum_auc:.2f}."
        )
    return Stratum(
        positives=positives,
        negatives=negatives,
        auc=value,
        reason=reason,
        borrowed=small and not reason,
    )


def _named(key: str, written: Iterable[str], strata: Sequence[str]) -> list[str]:
    """The strata that a key names, however it writes their capitals and spaces."""
    known = {"".join(name.casefold().split()): name for name in strata}
    found = []
    for name in written:
        match = name if name in strata else known.get("".join(name.casefold().split()))
        if match is None:
            quoted = ", ".join(f'"{stratum}"' for stratum in strata)
            cure = f"The strata are {quoted}." if strata else "Set strata under [cohort]."
            raise InputError(
                f'[thresholds] {key}: no training patient is in a stratum "{name}". {cure}'
            )
        found.append(match)
    return found
