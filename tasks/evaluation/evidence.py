"""What a version did on the validation cases: all that the gate and the report look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from thyroflow.tasks.core.dataset import Bools, Floats, Ints, Labelled


@dataclass(frozen=True)
class ChampionRisks:
    version: int
    risk: Floats
    """Before abstention; NaN where it cannot score a case."""
    served: Bools | None = None
    """Over the judged cases, and then over those that the challenger rejects."""
    differs: str | None = None
    """How its outcome or its units differ from the challenger's, so that it has no risks."""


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
    ineligible: Bools | None = None
    """The cases that the study is not for."""
    unserved: Bools | None = None
    """Those in a stratum that the version states it does not serve."""
    left_out: int = 0
    """Cases that are linked to a training patient, and so are not among these."""
    stored: bool = False
    """Whether the version was loaded to meet this cohort, and not fitted beside it."""
    external: bool = False
    """Whether the cohort is another than the study's own."""
    separate_ids: bool = False
    """Whether a shared ID alone did not link a case to a training patient."""
    cells: Sequence[Mapping[str, str]] = ()
    """Each case's row, for columns that the model does not read."""
    thresholds: Sequence[Mapping[str, float]] = ()
    """Each case's, by rule."""
    patches: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    """By modality, the risks of each case's patches."""
    cross_validated: bool = False
    """Whether each risk comes from a model that was fitted without the case's patient."""

    @property
    def abstained(self) -> Bools:
        """The eligible cases that get no risk."""
        return ~self.served if self.ineligible is None else ~self.served & ~self.ineligible

    @property
    def unforeseen(self) -> Bools:
        """The abstentions that the version's stated scope does not explain."""
        return self.abstained if self.unserved is None else self.abstained & ~self.unserved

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
