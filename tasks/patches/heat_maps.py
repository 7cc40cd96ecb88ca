"""The networks' risk for each patch, clusters of patches, and each cluster's features."""

from collections.abc import Mapping, Sequence

import numpy as np

from thyroflow.tasks.core.dataset import Floats, Ints
from thyroflow.tasks.core.regression import expit
from thyroflow.tasks.networks.encoder import Network, Singles
from thyroflow.tasks.patches.dataset import Modality, PatchDataset

Networks = Mapping[Modality, Sequence[Network]]
"""Each modality's networks, one per fold."""

_CHUNK_PIXELS = 256 * 256**2
"""What a worker is handed at once: about half a minute of DenseNet on one core."""
_RAMP = 0.1
"""A patch counts as partly positive between 0.45 and 0.55, so that no last digit decides."""


def clusters_of(cells: Ints) -> Ints:
    """Each patch's cluster, from 0. Neighbours on a picture's grid, diagonal too, share one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(cells * (2, 1, 1)).query_pairs(1, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(cells),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)


def feature_names(modalities: Sequence[Modality]) -> tuple[str, ...]:
    own = [f"{m}_{name}" for m in modalities for name in ("mean", "central_mean", "share")]
    joint = ("share_both", "share_either", "share_one") if len(modalities) > 1 else ()
    return (*own, *joint)


def map_features(cells: Ints, clusters: Ints, risks: Mapping[Modality, Floats]) -> Floats:
    """(clusters, features), each from 0 to 1, in the order of `feature_names`."""

    def mean(values: Floats) -> Floats:
        return np.bincount(clusters, values) / np.bincount(clusters)

    central = _central(cells[:, 1:], clusters)
    positive = {m: np.clip(0.5 + (risk - 0.5) / _RAMP, 0, 1) for m, risk in risks.items()}
    columns = []
    for modality, risk in risks.items():
        columns += [mean(risk), mean(risk * central) / mean(central), mean(positive[modality])]
    if len(risks) > 1:
        both, either = (mean(join(*positive.values())) for join in (np.minimum, np.maximum))
        columns += [both, either, either - both]
    return np.column_stack(columns)


def _central(places: Ints, clusters: Ints) -> Floats:
    """1 in the middle half of a cluster's height and width; for a ring, nearest to that."""
    count = clusters.max() + 1
    low, high = np.full((count, 2), places.max()), np.zeros((count, 2), np.int64)
    np.minimum.at(low, clusters, places)
    np.maximum.at(high, clusters, places)
    away = (abs(places - (low + high)[clusters] / 2) / (high - low + 1)[clusters]).max(axis=1)
    nearest = np.ones(count)
    np.minimum.at(nearest, clusters, away)
    return np.asarray(away <= np.maximum(nearest, 0.25)[clusters], dtype=np.float64)


def patch_risks(
    networks: Sequence[Network], patches: PatchDataset, modality: Modality, numbers: Ints
) -> Floats:
    """(networks, patches)"""
    return mapped_patches(networks, patches, modality, numbers, numbers[:0])[0]


def mapped_patches(
    networks: Sequence[Network],
    patches: PatchDataset,
    modality: Modality,
    numbers: Ints,
    kept: Ints,
) -> tuple[Floats, Singles]:
    """The risks as (networks, patches), and the first network's embeddings of those in `kept`.

    An encoder that the networks share runs once.
    """
    encoders = dict.fromkeys(network.encoder for network in networks)
    logits, embeddings, wanted = [], [], np.isin(numbers, kept)
    for pixels in patches.batches(modality, numbers):
        embedded = {encoder: encoder.embed(pixels) for encoder in encoders}
        logits.append([network.logits(embedded[network.encoder]) for network in networks])
        embeddings.append(embedded[networks[0].encoder][wanted[: len(pixels)]])
        wanted = wanted[len(pixels) :]
    return expit(np.hstack(logits)), np.concatenate(embeddings)


def case_features(patches: PatchDataset, case: int, risks: Mapping[Modality, Floats]) -> Floats:
    """(networks, clusters, features), from risks as (networks, all of `patches`)."""
    numbers = patches.in_case(case)
    cells = patches.cells(numbers)
    clusters = clusters_of(cells)
    by_network = zip(*(risk[:, numbers] for risk in risks.values()), strict=True)
    return np.array(
        [map_features(cells, clusters, dict(zip(risks, own, strict=True))) for own in by_network]
    )


def chunks(patches: PatchDataset, numbers: Ints) -> list[Ints]:
    size = min(256, max(1, _CHUNK_PIXELS // patches.side_px**2))
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
