"""Whether a model covers a case: its blanks, and values unlike any in training."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thyroflow.tasks.core.case import Case, Value
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.evaluation.profile import CategoryProfile, NumberProfile, Profile

_NAMED = 5


def mostly_empty(values: Mapping[str, Value], covariates: Sequence[str]) -> str | None:
    empty = [name for name in covariates if values.get(name) is None]
    if 2 * len(empty) <= len(covariates):
        return None
    return f"{len(empty)} of {len(covariates)} covariates are empty: {listed(empty, _NAMED)}."


def reject_mostly_empty(cases: Sequence[Case], covariates: Sequence[str]) -> list[Case]:
    return [
        case.rejected(why, ReasonCode.MOSTLY_EMPTY)
        if not case.problem and (why := mostly_empty(case.values, covariates))
        else case
        for case in cases
    ]


@dataclass(frozen=True)
class Coverage:
    """What the training patients spanned, in the columns that a model reads."""

    profile: Profile
    covariates: Sequence[str]
    features: Sequence[str]

    def why_not(self, values: Mapping[str, Value], features: Mapping[str, float]) -> str | None:
        # Among many columns some value is always extreme by chance, so the margin grows.
        margin = 0.5 * math.sqrt(max(1, len(self.covariates) / 20))
        for name in self.covariates:
            value, seen = values.get(name), self.profile.columns[name]
            if value is None:
                continue
            if isinstance(seen, CategoryProfile):
                if value not in seen.counts:
                    return f'{name} is "{value}", which no training patient had.'
            elif _far(float(value), seen, margin):
                return f"{_outside(name, float(value), seen)} Check its unit."
        return self._unlike(features)

    def empty(self, values: Mapping[str, Value], features: Mapping[str, float]) -> str:
        """The inputs that a case lacks, as a list in words."""
        empty = [name for name in self.covariates if values.get(name) is None]
        return listed([*empty, *self._blank(features)], _NAMED)

    def _unlike(self, features: Mapping[str, float]) -> str | None:
        """One odd feature is normal. Many mean another scale, contrast or kind of image."""
        blank = self._blank(features)
        if 2 * len(blank) > len(self.features):
            return f"Most of the model's features could not be measured: {listed(blank, _NAMED)}."
        far = [
            _outside(name, features[name], seen)
            for name in self.features
            if name in features
            and isinstance(seen := self.profile.columns[name], NumberProfile)
            and _beyond(features[name], seen, margin=1)
        ]
        if far and 3 * len(far) >= len(self.features):
            return f"{len(far)} of the model's {len(self.features)} features are unusual. {far[0]}"
        return None

    def _blank(self, features: Mapping[str, float]) -> list[str]:
        return [name for name in self.features if math.isnan(features.get(name, math.nan))]


def _beyond(value: float, seen: NumberProfile, margin: float) -> bool:
    """Whether a value is further from the training range than `margin` times its width."""
    slack = margin * (seen.maximum - seen.minimum)
    return value < seen.minimum - slack or value > seen.maximum + slack


def _far(value: float, seen: NumberProfile, margin: float) -> bool:
    # A quantity that is never negative leaves no room below its range, where a smaller
    # unit or a code for "missing" would lie.
    if seen.minimum > 0.02 * seen.maximum > 0 and value < seen.minimum / (1 + 4 * margin):
        return True
    if seen.minimum >= 0 and value < -0.02 * margin * (seen.maximum - seen.minimum):
        return True
    return _beyond(value, seen, margin)


def _outside(name: str, value: float, seen: NumberProfile) -> str:
    return (
        f"{name} is {value:g}, far outside the training patients' "
        f"{seen.minimum:g} to {seen.maximum:g}."
    )
