"""Trained networks as plain arrays, which are cheap to send to a worker and safe to store."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.networks.spec import Backbone, Pixels, Weights

if TYPE_CHECKING:
    from torch import nn

Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Encoder:
    """A backbone without its output layer. It is built in torch when it is first used."""

    backbone: Backbone
    weights: Weights
    frozen: bool = False
    """Whether it never learnt from cells. A frozen DenseNet gives its middle blocks' maps,
    and in colour weighs them by stain, having never learnt to look at nuclei."""

    def __reduce__(self) -> tuple[type["Encoder"], tuple[Backbone, Weights, bool]]:
        return Encoder, (self.backbone, self.weights, self.frozen)

    @property
    def _is_frozen_densenet(self) -> bool:
        return self.frozen and self.backbone != "small"

    @cached_property
    def _layers(self) -> "nn.Module":
        from thyroflow.tasks.networks import backbones

        layers = backbones.encoder_layers(self.backbone)
        layers.load_state_dict(backbones.tensors_of(self.weights))
        if self._is_frozen_densenet:
            layers = backbones.MiddleBlocks(layers)
        return backbones.placed(layers, backbones.own_device())

    def maps(self, pixels: Pixels) -> Singles:
        """The feature maps of a batch, as (n, channels, y, x)."""
        from thyroflow.tasks.networks import backbones

        layers = self._layers
        with backbones.exact_inference():
            light = backbones.intensities(pixels, backbones.own_device())
            found = layers(backbones.standardised(light))
            if self._is_frozen_densenet and pixels.ndim == 4:
                found *= backbones.stain_weights(light, found.shape[2:])
            maps: Singles = found.cpu().numpy()
        return maps

    def embed(self, pixels: Pixels) -> Singles:
        """(n, channels)"""
        embeddings: Singles = self.maps(pixels).mean(axis=(2, 3))
        return embeddings


@dataclass(frozen=True, eq=False)
class Network:
    """One fold's network for one modality. Networks may share an encoder."""

    encoder: Encoder
    weight: Floats
    """(channels,)"""
    bias: float

    def logits(self, embeddings: Singles) -> Floats:
        logits: Floats = embeddings @ self.weight + self.bias
        return logits

    def grad_cam(self, pixels: Pixels) -> Floats:
        """Grad-CAM of the logit on the encoder's feature maps, as (n, y, x) at the patches' size.

        The logit is linear in each map's mean, so its gradient is the output layer's weight.
        """
        from scipy.ndimage import zoom

        activation = np.einsum("ncyx,c->nyx", self.encoder.maps(pixels), self.weight).clip(0)
        factor = pixels.shape[1] / activation.shape[1]
        enlarged: Floats = zoom(
            activation, (1, factor, factor), order=1, mode="nearest", grid_mode=True
        )
        return enlarged
