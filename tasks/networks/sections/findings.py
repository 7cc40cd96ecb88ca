"""What a training leaves for its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints, Labelled
from thyroflow.tasks.core.learner import OutOfFold
from thyroflow.tasks.networks.heads import Kind
from thyroflow.tasks.networks.learner import PatchNetwork
from thyroflow.tasks.networks.mapping import Networks
from thyroflow.tasks.networks.patches import Modality, Patches


@dataclass(frozen=True)
class Findings:
    options: PatchNetwork
    training: Labelled
    patches: Patches
    networks: Networks
    out_of_fold: OutOfFold
    patch_risks: Mapping[Modality, Floats]
    """Out of fold."""
    losses: Mapping[Modality, Sequence[Floats]]
    """By fold: (steps, 2), on the patients learnt from and on the inner ones."""
    head_risks: Mapping[Kind, Floats]
    """Per case, out of fold."""

    def held_out_patches(self, fold: int | None, per_case: int) -> Ints:
        """A shuffled sample, of the cases in one fold or in all."""
        rng = np.random.default_rng(self.options.seed)
        (folds,) = self.out_of_fold.folds
        cases = np.arange(len(folds)) if fold is None else np.flatnonzero(folds == fold)
        drawn = [rng.permutation(self.patches.in_case(case))[:per_case] for case in cases.tolist()]
        return rng.permutation(np.concatenate(drawn))
