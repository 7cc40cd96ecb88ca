"""The keys of `[thresholds]` and `[gate]`."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
)

from thyroflow.tasks.core.options import Options
from thyroflow.tasks.evaluation.rules import parse_rule
from thyroflow.tasks.tables.labels import tidy
from thyroflow.tasks.tables.options import Labels, Name, as_list


def _rule(text: str) -> str:
    rule = "".join(text.lower().split())
    parse_rule(rule)
    return rule


class ThresholdSpec(Options):
    rules: Annotated[
        tuple[Annotated[Name, AfterValidator(_rule)], ...], BeforeValidator(as_list)
    ] = ("youden",)
    """youden, closest, max-f1, sensitivity:X, specificity:X or fixed:X; the first one calls."""
    fixed: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    """A threshold set for a stratum, as in { AUS = 0.523 }."""
    serve_strata: Labels = ()
    """Strata too small to judge that get the overall thresholds all the same."""

    @field_validator("rules")
    @classmethod
    def _distinct(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        if not rules:
            raise ValueError('Give at least one rule, such as "youden".')
        return tuple(dict.fromkeys(rules))

    @field_validator("fixed", "serve_strata")
    @classmethod
    def _as_labelled(cls, strata: dict[str, float] | tuple[str, ...]) -> object:
        """Few keyboards have ≥."""
        names = tuple(re.sub(r"^>= ?", "≥", tidy(name)) for name in strata)
        return dict(zip(names, strata.values(), strict=True)) if isinstance(strata, dict) else names


class Limits(Options):
    """The gate's limits."""

    min_patients: int = Field(20, ge=2)
    """Held-out patients needed of each outcome."""
    max_rejected: float = Field(0.10, ge=0, le=1)
    """The largest share of cases that are rejected, or unlike the training cases."""
    min_auc: float = Field(0.60, ge=0.5, lt=1)
    """The lower bound of the AUC's interval must reach this."""
    max_intercept: float = Field(0.22, ge=0)
    """The calibration intercept's interval must come this near to 0."""
    min_slope: float = Field(0.8, gt=0, le=1)
    """The calibration slope's interval must reach up to this."""
    max_slope: float = Field(1.25, ge=1)
    """The calibration slope's interval must reach down to this."""
    min_stratum_auc: float = Field(0.60, ge=0.5, lt=1)
    """The AUC under which a stratum is not served."""
    min_auc_change: float = Field(-0.01, ge=-1, le=1)
    """The AUC minus the champion's must reach this."""
    min_auc_change_low: float = Field(-0.05, ge=-1, le=1)
    """The lower bound of that difference must be above this."""
    max_served_loss: float = Field(0.05, ge=0, le=1)
    """The share of cases by which a version may clearly serve fewer than the champion."""
    max_brier_rise: float = Field(0.01, ge=0, le=1)
    """By how much its Brier score may be clearly above the champion's."""
    approvals: int = Field(1, ge=1, le=2)
    """How many different people a promotion takes."""


def loosened(limits: Mapping[str, float]) -> str | None:
    """A sentence for wherever a verdict is shown, if any limit asks less than its default."""
    looser = [
        f"{key} = {limits[key]:g} (default {default:g})"
        for key, default in Limits().model_dump().items()
        if key in limits
        and (limits[key] > default if key.startswith("max_") else limits[key] < default)
    ]
    return f"The gate's limits were loosened: {', '.join(looser)}." if looser else None
