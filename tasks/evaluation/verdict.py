"""What the gate says."""

from collections.abc import Iterable
from enum import StrEnum

from pydantic import BaseModel
from pydantic.dataclasses import dataclass

from thyroflow.tasks.evaluation.estimate import Estimate, Number


class Verdict(StrEnum):
    """From best to worst."""

    PASS = "pass"
    INSUFFICIENT = "insufficient"
    """There is too little evidence."""
    FAIL = "fail"
    """There is evidence against."""


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Verdict
    detail: str
    """A sentence with its numbers."""
    remedy: str = ""
    """What would change the verdict; empty on a pass."""
    applies: bool = True
    """False where it could not have failed. It then stops nothing, and is no evidence."""

    @property
    def shown(self) -> str:
        return self.verdict.value if self.applies else "n/a"


def worst(checks: Iterable[Check]) -> Verdict:
    return max((check.verdict for check in checks), key=list(Verdict).index)


@dataclass(frozen=True)
class AutomaticResult:
    """On the same cases without their drawn outlines."""

    verdict: Verdict
    checks: tuple[Check, ...]

    @property
    def summary(self) -> str:
        unmet = next((check for check in self.checks if check.verdict is self.verdict), None)
        if self.verdict is Verdict.PASS or not unmet:
            return "With automatic outlines the version passes."
        if self.verdict is Verdict.FAIL:
            lead = "With automatic outlines the version fails, so it scores only drawn ones."
        else:
            lead = "These cases are too little evidence for the version to give automatic outlines."
        return f"{lead} {unmet.detail} {unmet.remedy}"


@dataclass(frozen=True)
class Abstentions:
    """The eligible cases on which the model abstains, judged by the risks that it withholds."""

    positive: int
    negative: int
    positive_share: Number
    """Of the positive cases that were not rejected."""
    negative_share: Number
    with_risk: int
    auc: Estimate
    mean_risk: Number
    prevalence: Number
    """With `auc` and `mean_risk`, among those that have a risk."""
    detail: str


def only_miscalibrated(checks: Iterable[Check]) -> bool:
    """Whether a version ranks the cases well, and only its risks are off."""
    unmet = [(check.name, check.verdict) for check in checks if check.verdict is not Verdict.PASS]
    return unmet == [("calibration", Verdict.FAIL)]


class GateResult(BaseModel, frozen=True):
    verdict: Verdict
    checks: tuple[Check, ...]
    auc: Estimate
    """On the cases that the model serves."""
    cases: int = 0
    """Those that were judged or rejected. Release 0.1.0 did not count them."""
    left_out: int = 0
    """Those that are linked to a training patient."""
    abstentions: Abstentions | None = None
    automatic: AutomaticResult | None = None
    """Of a version with an outliner. It has no part in `verdict`."""

    @property
    def unmet(self) -> list[str]:
        return [check.name for check in self.checks if check.verdict is not Verdict.PASS]
