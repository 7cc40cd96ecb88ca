"""A stored outliner at work: how likely each pixel is to be a nodule's, and the blobs in that."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import find_contours
from torch.nn import functional

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.networks import backbones
from thyroflow.tasks.networks.spec import Pixels
from thyroflow.tasks.outlines.network import OutlineNetwork

_FEWEST_PIXELS = 12
_ENLARGED = 1.25
"""It brings out small nodules, and leaves the sides of both views multiples of the stride."""


@dataclass(frozen=True)
class Blob:
    line: Floats
    """(points, xy) round it, as shares of the view's width and height."""
    confidence: float
    """The mean probability of its surer half."""


@lru_cache(maxsize=2)
def built(outliner: StoredNetwork) -> OutlineNetwork:
    """On the CPU, so that an outline does not depend on which worker has a GPU."""
    weights, settings = outliner.unpack()
    network = OutlineNetwork(settings["backbone"])
    network.load_state_dict(backbones.tensors_of(weights))
    backbones.placed(network, torch.device("cpu"))
    return network


def probabilities(outliner: StoredNetwork, view: Pixels) -> Floats:
    """The mean over both planes of the view, each as it is and in an enlarged mirror image.

    So callipers can point a nodule out, but only what is also seen without them is ever sure.
    """
    distinct = view[:1] if np.array_equal(*view) else view
    planes, network = torch.tensor(distinct[:, None] / 255, dtype=torch.float32), built(outliner)
    enlarged = functional.interpolate(planes.flip(3), scale_factor=_ENLARGED, mode="bilinear")
    with torch.inference_mode():
        maps = [
            functional.interpolate(logits, view.shape[1:], mode="bilinear")
            for logits in (network(planes), network(enlarged).flip(3))
        ]
    mean: Floats = torch.cat(maps).sigmoid().double().mean(dim=(0, 1)).numpy()
    return mean


def blobs(probability: Floats, level: float) -> list[Blob]:
    """The surest first."""
    labels, count = ndimage.label(probability > level)
    found = []
    for piece in (labels == label for label in range(1, count + 1)):
        if len(inside := probability[piece]) < _FEWEST_PIXELS:
            continue
        alone = np.pad(np.where(piece | (labels == 0), probability, 0), 1)
        line = max(find_contours(alone, level), key=len)[:-1] - 0.5
        confidence = float(inside[inside >= np.median(inside)].mean())
        found.append(Blob((line / probability.shape)[:, ::-1], confidence))
    return sorted(found, key=lambda blob: -blob.confidence)
