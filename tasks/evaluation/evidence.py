"""What a version did on the validation cases: all that the gate and the report look at."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled


@dataclass(frozen=True)
class ChampionRisks:
    version: int
    risk: Floats
    """Before abstention; NaN where it cannot score a case."""


@dataclass(frozen=True)
class Evidence:
    cases: Labelled
    """Those that were not rejected."""
    risk: Floats
    """Before abstention; NaN only where the model can give none."""
    served: Bools
    """False where the model abstains."""
    compared: Mapping[str, Floats]
    """The risks of simpler models, such as "covariates alone"."""
    rejected: int
    overlapping: int
    """Evaluated patients that were trained on."""
    replay_error: float
    """The largest change in a risk after loading from MLflow; NaN or inf if it did not load."""
    champion: ChampionRisks | None

    def of(self, rows: Bools) -> tuple[Bools, Floats, Ints]:
        """The outcomes, risks and patients of some cases, as the metrics take them."""
        return self.cases.outcome[rows], self.risk[rows], self.cases.patients[rows]

    def strata(self) -> dict[str, Bools]:
        """Each stratum's rows, whether served or not."""
        strata = self.cases.data.strata
        if strata is None:
            return {}
        return {str(name): strata == name for name in np.unique(strata) if name}

    def shared_with(self, other: Floats) -> Bools:
        """The cases to which both this version and another model give a risk."""
        return np.asarray(~np.isnan(self.risk) & ~np.isnan(other))
