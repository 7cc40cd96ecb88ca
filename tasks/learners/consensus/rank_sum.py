"""Step 1: Wilcoxon's rank-sum test of every feature, in many bootstraps of the same cases."""

import numpy as np
from scipy.special import ndtr

from thyroflow.tasks.core.dataset import Bools, Floats


class RankSum:
    """Sorts once. A bootstrap only changes how often each case counts."""

    def __init__(self, x: Floats, outcome: Bools) -> None:
        self.outcome = outcome
        self.order = np.argsort(x.T, axis=1)
        ordered = np.take_along_axis(x.T, self.order, axis=1)
        # Where each run of tied values starts, in all the features laid end to end.
        starts = np.ones(ordered.shape, bool)
        starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        self.runs = starts.cumsum() - 1
        self.feature = np.flatnonzero(starts) // len(x)

    def p_values(self, draws: Floats) -> Floats:
        """Two-sided, by the normal approximation with ties. `draws` counts each case's copies."""
        total, positives = draws.sum(), draws[self.outcome].sum()
        tied = np.bincount(self.runs, draws[self.order].ravel())
        tied_positives = np.bincount(self.runs, (draws * self.outcome)[self.order].ravel())
        from_middle = tied.cumsum() - (self.feature + 0.5) * total - tied / 2
        statistic = np.bincount(self.feature, tied_positives * from_middle)
        variance = np.bincount(self.feature, tied * from_middle**2)
        variance *= positives * (total - positives) / (total * (total - 1))
        z = np.divide(statistic, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)
        p: Floats = 2 * ndtr(-np.abs(z))
        return p
