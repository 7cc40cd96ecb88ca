"""The small U-Net that maps nuclei. `benchmarks/fit_nuclei.py` fits the weights that ship."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.images.pictures import Colour, Rgb

Weights = Mapping[str, NDArray[Any]]

PACKAGED = Path(__file__).with_name("nuclei.safetensors")
NUCLEUS, DEPTH, OVERLAP, THICK = range(4)
"""The maps, as log odds: in a nucleus, how deep in one alone, in two at once, in a thick group."""

_WIDTHS = (16, 24, 40, 64)
_FLARE = 15
"""Grey levels added before a logarithm, so that noise in the darkest pixels makes no edges."""


def densities(pixels: Rgb, glass: Colour) -> NDArray[np.float32]:
    """(y, x, RGB): optical densities against the glass."""
    light = torch.from_numpy(np.add(pixels, _FLARE, dtype=np.float32))
    return np.asarray((torch.tensor(glass) + _FLARE).log10() - light.log10_())


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class NucleusNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = _layer(4, _WIDTHS[0])
        steps = list(pairwise(_WIDTHS))
        self.down = nn.ModuleList(nn.Sequential(_layer(a, b, 2), _layer(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps)
        self.up = nn.ModuleList(_layer(a, a) for a, _ in steps)
        self.last = nn.Linear(_WIDTHS[0], 4)
        nn.init.constant_(self.last.bias, -2)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def of(cls, weights: Weights | None = None) -> "NucleusNetwork":
        """With the packaged weights, unless others are given."""
        network = cls()
        stored = weights or load_file(PACKAGED)
        network.load_state_dict({name: torch.tensor(array) for name, array in stored.items()})
        return network.eval()

    def weights(self) -> dict[str, NDArray[Any]]:
        """In half precision, which halves the file and moves no outline visibly."""
        return {n: t.half().contiguous().numpy() for n, t in self.state_dict().items()}

    def fused(self) -> "NucleusNetwork":
        """Faster, and no longer fit for training."""
        for layer in list(self.modules()):
            if isinstance(layer, nn.Sequential) and isinstance(layer[1], nn.BatchNorm2d):
                layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()  # type: ignore[type-var]
        return self

    def forward(self, density: Tensor) -> Tensor:
        """From (pictures, y, x, RGB) to (pictures, y, x, maps)."""
        inputs = torch.cat([2 * density - 0.5, _local_contrast(density)], dim=3)
        levels = [self.first(inputs.permute(0, 3, 1, 2))]
        for down in self.down:
            levels.append(down(levels[-1]))
        joined = levels.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            fine = levels.pop()
            joined = up(_added(fine, _enlarged(narrow(joined), 2, fine)))
        maps: Tensor = self.last(joined.permute(0, 2, 3, 1))
        return maps

    @torch.inference_mode()
    def maps(self, pixels: Rgb, glass: Colour) -> NDArray[np.float32]:
        """(y, x, maps). Beyond the picture lies glass, as it did in fitting."""
        density = functional.pad(torch.from_numpy(densities(pixels, glass)), (0, 0, 8, 8, 8, 8))
        return np.asarray(self(density[None])[0, 8:-8, 8:-8])


@lru_cache(maxsize=3)
def ready_network(taught: StoredNetwork | None = None) -> NucleusNetwork:
    """For mapping: the packaged one, or the one that a laboratory taught."""
    return NucleusNetwork.of(taught.unpack()[0] if taught else None).fused()


def _local_contrast(density: Tensor) -> Tensor:
    """Darkness in SDs of the 14 µm around, which looks alike in pale sheets and in dark groups."""
    darkness = ((density[..., 0] + density[..., 1]) / 2)[:, None]
    moments = functional.avg_pool2d(torch.cat([darkness, darkness**2], 1), 8, ceil_mode=True)
    padded = functional.pad(moments, (1, 1, 1, 1), mode="replicate")
    mean, square = functional.avg_pool2d(padded, 3, 1).split(1, 1)
    spread = ((square - mean**2).clamp(min=0) + 0.03**2).sqrt()
    mean, spread = (_enlarged(each, 8, darkness) for each in (mean, spread))
    return ((darkness - mean) / spread)[:, 0, ..., None]


def _added(fine: Tensor, enlarged: Tensor) -> Tensor:
    """In place where no gradient needs it, since fresh memory costs as much as a convolution."""
    return fine + enlarged if fine.requires_grad else fine.add_(enlarged)


def _enlarged(coarse: Tensor, factor: int, like: Tensor) -> Tensor:
    # By a fixed factor, so that no value depends on the size of the piece that holds it.
    fine: Tensor = functional.interpolate(coarse, scale_factor=factor, mode="bilinear")
    return fine[..., : like.shape[2], : like.shape[3]]
