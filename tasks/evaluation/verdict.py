"""What the gate says."""

from enum import StrEnum

from pydantic import BaseModel
from pydantic.dataclasses import dataclass

from thyroflow.tasks.evaluation.estimate import Estimate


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


class GateResult(BaseModel, frozen=True):
    verdict: Verdict
    checks: tuple[Check, ...]
    auc: Estimate
    """On the cases that the model serves."""
