"""How the networks did on single patches of the validation cases."""

from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Labelled
from thyroflow.tasks.report.patches.comparison import per_patch
from thyroflow.tasks.report.sections import Section


def patch_sections(cases: Labelled, patches: Mapping[str, Sequence[Floats]]) -> list[Section]:
    """`patches` has, by modality, the risks of each case's patches."""
    counts = np.array([len(risks) for risks in next(iter(patches.values()), ())], dtype=np.int64)
    if not patches or len(set(cases.outcome[counts > 0])) < 2:
        return []
    risks = {modality: np.concatenate(each) for modality, each in patches.items()}
    table = per_patch(cases, counts, risks, "on the validation cases, at a risk of 0.5")
    return [Section(title="Patches of the validation cases", blocks=(table,))]
