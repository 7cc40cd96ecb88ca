"""Whether a model covers a case: its blanks, and values unlike any in training."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from thyroflow.tasks.core.case import Case, Value
from thyroflow.tasks.core.errors import ReasonCode
from thyroflow.tasks.core.text import listed
from thyroflow.tasks.evaluation.profile import CategoryProfile, NumberProfile, Profile
from thyroflow.tasks.scoring.applicability import Applicability, Domain
from thyroflow.tasks.scoring.feature_table import ImageMeasures, feature_table
from thyroflow.tasks.scoring.feature_words import in_words

IMAGE = ""
"""Stands for all that the extractor reads. No covariate can have this name."""
_NAMED = 5
_UNFAMILIAR_IMAGE = (
    "The image is unlike those that the model was trained on. Check that it is the right file and "
    "the right region, and that its scanner or stain, scale and grey levels are as in training."
)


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
class Doubt:
    """A reason to give a case no risk."""

    code: ReasonCode
    reason: str
    column: str | None = None
    """The covariate that seems to be wrong, or `IMAGE`."""


@dataclass(frozen=True)
class Finding:
    doubts: tuple[Doubt, ...] = ()
    distance: float = 0
    """Of the case's image from the training images."""


@dataclass(frozen=True)
class Coverage:
    """What the training patients spanned."""

    profile: Profile
    covariates: Sequence[str]
    features: Sequence[str]
    """With `covariates`, the columns that the model reads."""
    applicability: Applicability = field(default_factory=Applicability)

    def examine(self, cases: Sequence[Case], image: ImageMeasures) -> list[Finding]:
        images, covariates = self.applicability.image, self.applicability.covariates
        distances, together = np.zeros((2, len(cases)))
        if images:
            distances = images.distances(image.table, image.sizes)
        if covariates:
            table = feature_table([case.values for case in cases], covariates.columns.tolist())
            together = covariates.distances(table)
        findings = []
        for case, distance, apart in zip(cases, distances.tolist(), together, strict=True):
            doubts = list(self.out_of_range(case.values, case.features.values))
            if images and distance > images.limit:
                doubts.insert(0, Doubt(ReasonCode.UNFAMILIAR, _UNFAMILIAR_IMAGE, IMAGE))
            if covariates and apart > covariates.limit:
                doubts.append(self._odd_one_out(covariates, case.values))
            findings.append(Finding(tuple(doubts), distance))
        return findings

    def out_of_range(
        self, values: Mapping[str, Value], features: Mapping[str, float]
    ) -> Iterator[Doubt]:
        """Each column on its own."""
        for name in self.covariates:
            if (value := values.get(name)) is not None and (why := self._why_not(name, value)):
                yield Doubt(ReasonCode.OUTSIDE_TRAINING, why, name)
        if why := self._unlike(features):
            yield Doubt(ReasonCode.OUTSIDE_TRAINING, why, IMAGE)

    def empty(self, values: Mapping[str, Value], features: Mapping[str, float]) -> str:
        """The inputs that a case lacks, as a list in words."""
        empty = [name for name in self.covariates if values.get(name) is None]
        return listed([*empty, *map(self._words, self._blank(features))], _NAMED)

    def missing(self, values: Mapping[str, Value], features: Mapping[str, float]) -> str:
        """As `empty`, without what some nodules simply lack, such as a second focus."""
        columns, cases = self.profile.columns, self.profile.cases
        optional = [name for name in self._blank(features) if columns[name].count < cases]
        return self.empty(values, {**features, **dict.fromkeys(optional, 0.0)})

    def _why_not(self, name: str, value: float | str) -> str | None:
        seen = self.profile.columns[name]
        if isinstance(seen, CategoryProfile):
            known = value in seen.counts
            return None if known else f'{name} is "{value}", which no training patient had.'
        # Among many columns some value is always extreme by chance, so the margin grows.
        if _far(float(value), seen, margin=0.5 * math.sqrt(max(1, len(self.covariates) / 20))):
            return f"{_outside(name, float(value), seen)} Check its unit."
        if name in self.applicability.codes and float(value) % 1:
            return (
                f"{name} is {value:g}, and the training patients had only whole numbers from "
                f"{seen.minimum:g} to {seen.maximum:g}. Check its coding."
            )
        return None

    def _odd_one_out(self, domain: Domain, values: Mapping[str, Value]) -> Doubt:
        name, surprise = domain.strangest(values)
        seen = self.profile.columns[name]
        assert isinstance(seen, NumberProfile)
        reason = (
            f"{name} is {values[name]:g}, far {'higher' if surprise > 0 else 'lower'} than in "
            f"training patients who are otherwise alike; nine in ten of all had "
            f"{seen.quantiles[1]:.4g} to {seen.quantiles[-2]:.4g}. Check its unit, and that no "
            "columns are swapped."
        )
        return Doubt(ReasonCode.UNFAMILIAR, reason, name)

    def _words(self, feature: str) -> str:
        return in_words(feature, self.features)

    def _unlike(self, features: Mapping[str, float]) -> str | None:
        """One odd feature is normal. Many mean another scale, contrast or kind of image."""
        blank = self._blank(features)
        if 2 * len(blank) > len(self.features):
            named = listed(map(self._words, blank), _NAMED)
            return f"Most of the model's features could not be measured: {named}."
        far = [
            _outside(f'"{self._words(name)}"', features[name], seen)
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
