"""The networks' layers: an encoder that makes feature maps, and one linear output on their mean."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from thyroflow.tasks.networks.spec import Backbone, Pixels, Weights

_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_STAIN_POWER = 4
"""A nucleus twice as dense as its cytoplasm weighs sixteen times as much."""


def encoder_layers(backbone: Backbone) -> nn.Module:
    """From (n, 3, y, x) to non-negative feature maps. Normalisation uses stored statistics."""
    if backbone == "small":
        layers = nn.Sequential(_block(3, 16, 2), _block(16, 16, 2), _block(16, 16, 1))
    else:
        from monai.networks.nets.densenet import DenseNet121, DenseNet169

        densenet = {"densenet121": DenseNet121, "densenet169": DenseNet169}[backbone]
        layers = densenet(spatial_dims=2, in_channels=3, out_channels=1).features
        layers.add_module("relu5", nn.ReLU(inplace=True))
    return layers.eval()


def _block(inputs: int, outputs: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, stride + 2, stride, padding=1, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(outputs), relu=nn.ReLU()))


class MiddleBlocks(nn.Module):
    """A DenseNet up to its third block, giving the maps of the second and third side by side.

    The fourth block has specialised in ImageNet's objects, and tells cells apart less well.
    """

    def __init__(self, whole: nn.Module) -> None:
        super().__init__()
        named = dict(whole.named_children())
        second, third = (list(named[f"transition{n}"].children()) for n in (2, 3))
        before = list(named.values())[: list(named).index("transition2")]
        self.second = nn.Sequential(*before, *second[:2])
        self.third = nn.Sequential(*second[2:], named["denseblock3"], *third[:2])
        self.eval()

    def forward(self, batch: Tensor) -> Tensor:
        second = self.second(batch)
        return torch.cat([nn.functional.avg_pool2d(second, 2), self.third(second)], dim=1)


def stain_weights(light: Tensor, size: Sequence[int]) -> Tensor:
    """(n, 1, *size) with a mean of 1 in each patch, from colour `intensities`.

    A plain mean over a patch is mostly cytoplasm and glass.
    """
    # The two small numbers keep black finite, and a patch of pure white evenly weighted.
    density = -(light.mean(dim=1, keepdim=True) + 0.01).log()
    weights = nn.functional.adaptive_avg_pool2d(density, (size[0], size[1])).clamp(min=1e-3)
    weights **= _STAIN_POWER
    return weights / weights.mean(dim=(2, 3), keepdim=True)


class Classifier(nn.Module):
    """From a batch of patches to their logits."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.encoder = encoder_layers(backbone)
        *_, last = (layer for layer in self.encoder.modules() if isinstance(layer, nn.BatchNorm2d))
        self.output = nn.Linear(last.num_features, 1)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, batch: Tensor) -> Tensor:
        logits: Tensor = self.output(self.encoder(batch).mean(dim=(2, 3))).squeeze(1)
        return logits


@torch.no_grad()
def randomise(encoder: nn.Module, batch: Tensor, seed: int) -> None:
    """Draw starting weights, and fix the normalisation layers' statistics on `batch`."""
    rng = np.random.default_rng(seed)
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv2d):
            sd = math.sqrt(2 / layer.weight[0].numel())
            layer.weight.copy_(torch.from_numpy(rng.normal(0, sd, tuple(layer.weight.shape))))
        elif isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    encoder.train()(batch)
    encoder.eval()


def weights_of(module: nn.Module) -> Weights:
    return {
        name: np.array(value.detach().cpu().numpy(), order="C")
        for name, value in module.state_dict().items()
    }


def tensors_of(weights: Weights) -> Mapping[str, Tensor]:
    return {name: torch.tensor(value) for name, value in weights.items()}


def own_device() -> torch.device:
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


def placed(module: nn.Module, device: torch.device) -> nn.Module:
    # Channels last is a fifth faster on CPUs, and is the layout in which patches are stored.
    moved: nn.Module = module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return moved


def intensities(pixels: Pixels, device: torch.device) -> Tensor:
    """(n, 3, y, x) from 0 to 1. A refractive index fills all three channels."""
    batch = torch.tensor(pixels, device=device)
    if batch.ndim == 3:
        batch = batch[..., None].expand(-1, -1, -1, 3).contiguous()
    return batch.permute(0, 3, 1, 2).float().div_(255)


def standardised(batch: Tensor) -> Tensor:
    mean, sd = (
        batch.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_SD)
    )
    return (batch - mean).div_(sd)


@contextmanager
def exact_inference() -> Iterator[None]:
    """Plain float32: by default a GPU rounds a convolution's inputs to TF32's three digits."""
    cudnn = torch.backends.cudnn
    with torch.inference_mode(), cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield
