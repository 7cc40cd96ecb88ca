"""What each topic of the validation report hands in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from thyroflow.tasks.evaluation.estimate import Estimate
from thyroflow.tasks.report.sections import Section


@dataclass(frozen=True)
class Part:
    """A section and its numbers, worked out once so that the page and MLflow cannot differ."""

    section: Section
    metrics: Mapping[str, float] = field(default_factory=dict)


def flat(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}.low": estimate.low, f"{name}.high": estimate.high}
