"""Runs networks over patches, a batch at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.learners.regression import expit
from thyroflow.tasks.networks.heat_maps import clusters_of, map_features
from thyroflow.tasks.networks.patches import Modality, Patches
from thyroflow.tasks.networks.trunk import Network

Networks = Mapping[Modality, Sequence[Network]]
"""Each modality's networks, one per fold."""

_CHUNK_PIXELS = 256 * 256**2
"""What a worker is handed at once: about half a minute of DenseNet on one core."""


def patch_risks(
    networks: Sequence[Network], patches: Patches, modality: Modality, numbers: Ints
) -> Floats:
    """(networks, patches). A trunk that the networks share runs once."""
    trunks = dict.fromkeys(network.trunk for network in networks)
    logits = []
    for pixels in patches.batches(modality, numbers):
        embedded = {trunk: trunk.embed(pixels) for trunk in trunks}
        logits.append([network.logits(embedded[network.trunk]) for network in networks])
    return expit(np.hstack(logits))


def case_features(patches: Patches, case: int, risks: Mapping[Modality, Floats]) -> Floats:
    """(networks, clusters, features), from risks as (networks, all of `patches`)."""
    numbers = patches.in_case(case)
    cells = patches.cells(numbers)
    clusters = clusters_of(cells)
    by_network = zip(*(risk[:, numbers] for risk in risks.values()), strict=True)
    return np.array(
        [map_features(cells, clusters, dict(zip(risks, own, strict=True))) for own in by_network]
    )


def chunks(patches: Patches, numbers: Ints) -> list[Ints]:
    size = min(256, max(1, _CHUNK_PIXELS // patches.side_px**2))
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
