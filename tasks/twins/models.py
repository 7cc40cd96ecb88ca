"""Two versions that are one model, whatever was edited in between."""

from collections.abc import Sequence

import numpy as np

from thyroflow.tasks.scoring.score import Score

_FEWEST = 10
_MEAN_DIFFERENCE = 0.005
_AGREEMENT = 0.95


def same_scores(one: Sequence[Score], other: Sequence[Score]) -> bool:
    """Whether they serve the same cases with the same risks, and call them by the same rule."""
    either = [(a, b) for a, b in zip(one, other, strict=True) if a.thresholds or b.thresholds]
    both = [(a, b) for a, b in either if a.thresholds and b.thresholds]
    if len(both) < max(_FEWEST, _AGREEMENT * len(either)):
        return False
    risks = np.array([(a.risk, b.risk) for a, b in both], dtype=float)
    # A rule's threshold jumps with the seed, so calls may differ where the rule does not.
    same_rule = next(iter(both[0][0].thresholds)) == next(iter(both[0][1].thresholds))
    same_calls = all(a.call == b.call for a, b in both)
    return bool(np.ptp(risks, axis=1).mean() <= _MEAN_DIFFERENCE) and (same_rule or same_calls)
