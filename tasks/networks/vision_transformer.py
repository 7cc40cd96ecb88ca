"""A frozen DINOv2 or ViT, and its embedding of a crop.

It is written out here so that no library's next release can change a stored version's features.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thyroflow.tasks.core.dataset import Floats
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.networks.spec import Pixels

PATCHES = 12
"""Along each side of a crop."""
_BORDER = 2
"""The patches at each side that lie round the object."""


@dataclass(frozen=True)
class VisionTransformer:
    weights: Mapping[str, Tensor]
    settings: Mapping[str, Any]

    @property
    def side_px(self) -> int:
        return PATCHES * self.weights["embeddings.patch_embeddings.projection.weight"].shape[-1]

    def embed(self, crop: Pixels) -> Floats:
        """The class token and the mean central token, two thirds up and at the top.

        The top layers tell objects apart, and the earlier ones still know their textures.
        """
        layers, found = self.settings["layers"], []
        with torch.inference_mode():
            tokens = self._tokens(torch.tensor(crop, dtype=torch.float32) / 255)
            for layer in range(layers):
                tokens = self._block(tokens, f"encoder.layer.{layer}")
                if layer + 1 in (2 * layers // 3, layers):
                    normed = self._norm(tokens, "layernorm")
                    grid = normed[1:].unflatten(0, (PATCHES, PATCHES))
                    found += [normed[0], grid[_BORDER:-_BORDER, _BORDER:-_BORDER].mean(dim=(0, 1))]
        return torch.cat(found).numpy().astype(np.float64)

    def _tokens(self, grey: Tensor) -> Tensor:
        mean, sd = (torch.tensor(self.settings[name])[:, None, None] for name in ("mean", "sd"))
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        patches = functional.conv2d((grey - mean) / sd, kernel, bias, stride=kernel.shape[-1])
        first = self.weights["embeddings.cls_token"][0]
        return torch.cat([first, patches.flatten(1).T]) + self.weights["positions"]

    def _block(self, tokens: Tensor, name: str) -> Tensor:
        normed, heads = self._norm(tokens, f"{name}.norm1"), (self.settings["heads"], -1)
        query, key, value = (
            self._linear(normed, f"{name}.attention.attention.{part}")
            .unflatten(1, heads)
            .transpose(0, 1)
            for part in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(0, 1)
        change = self._linear(mixed.flatten(1), f"{name}.attention.output.dense")
        tokens = tokens + change * self.weights.get(f"{name}.layer_scale1.lambda1", 1)
        hidden = self._linear(self._norm(tokens, f"{name}.norm2"), f"{name}.mlp.fc1")
        change = self._linear(functional.gelu(hidden), f"{name}.mlp.fc2")
        return tokens + change * self.weights.get(f"{name}.layer_scale2.lambda1", 1)

    def _linear(self, tokens: Tensor, name: str) -> Tensor:
        return functional.linear(tokens, *self._layer(name))

    def _norm(self, tokens: Tensor, name: str) -> Tensor:
        return functional.layer_norm(
            tokens, tokens.shape[1:], *self._layer(name), self.settings["epsilon"]
        )

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


@lru_cache(maxsize=2)
def built(encoder: StoredNetwork) -> VisionTransformer:
    arrays, settings = encoder.unpack()
    weights = {name: torch.tensor(each, dtype=torch.float32) for name, each in arrays.items()}
    (places,) = weights["embeddings.position_embeddings"]
    side = math.isqrt(len(places) - 1)
    grid = functional.interpolate(places[1:].T.reshape(1, -1, side, side), PATCHES, mode="bicubic")
    weights["positions"] = torch.cat([places[:1], grid[0].flatten(1).T])
    return VisionTransformer(weights, settings)
