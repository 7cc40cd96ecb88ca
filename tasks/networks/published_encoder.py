"""Reading a DINOv2 or a ViT as the Hugging Face hub publishes it. It needs no torch."""

import json

from safetensors import SafetensorError
from safetensors.numpy import load_file

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.stored_network import StoredNetwork
from thyroflow.tasks.networks.weights import weights_file

_OPTION = "encoder under [features]"
_AS_IN_DINOV2 = {
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "attention.mlp.fc2": "attention.output.dense",
}


def published_encoder(source: str) -> StoredNetwork:
    """`source` is a folder's absolute path or a name on the hub."""
    try:
        config, inputs = (
            json.loads(weights_file(source, _OPTION, name).read_bytes())
            for name in ("config.json", "preprocessor_config.json")
        )
        kind = config["model_type"]
        if kind not in ("dinov2", "vit") or config.get("use_swiglu_ffn"):
            raise InputError(
                f"{_OPTION}: {source} is a network of type {kind}. It must be a ViT, or a DINOv2 "
                "up to the size large, such as facebook/dinov2-small."
            )
        stored = load_file(weights_file(source, _OPTION))
        weights = {_in_our_terms(n.removeprefix(f"{kind}.")): each for n, each in stored.items()}
        last = f"encoder.layer.{config['num_hidden_layers'] - 1}.attention.attention.query.bias"
        if last not in weights:
            raise InputError(
                f"{_OPTION}: the model.safetensors of {source} lacks the layers that its "
                "config.json names. Copy both from one model on the hub."
            )
        return StoredNetwork.of(
            weights,
            layers=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            epsilon=config["layer_norm_eps"],
            mean=inputs["image_mean"],
            sd=inputs["image_std"],
        )
    except (OSError, KeyError, TypeError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{_OPTION}: {source} must hold config.json, preprocessor_config.json and "
            "model.safetensors in float32 or float16, as the hub has them. Copy all three."
        ) from error


def _in_our_terms(name: str) -> str:
    for theirs, ours in _AS_IN_DINOV2.items():
        name = name.replace(theirs, ours)
    return name
