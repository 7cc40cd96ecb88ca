"""A tiny DINOv2 with random weights, in a folder as the hub would give it."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, LAYERS = 8, 3


def tiny_encoder(folder, seed=0, **config):
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, 4, 4), "layernorm": (WIDTH,)}
    attention = [f"attention.attention.{part}" for part in ("query", "key", "value")]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        layers |= {f"{layer}.{name}": (WIDTH,) for name in ("norm1", "norm2")}
        for name in (*attention, "attention.output.dense", "mlp.fc1", "mlp.fc2"):
            layers[f"{layer}.{name}"] = WIDTH, WIDTH
    shapes = {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": (WIDTH,) for name in layers}
    shapes |= {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 17, 8)}
    rng = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    weights = {name: rng.normal(0, 0.4, shape).astype("f4") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    own = {"model_type": "dinov2", "num_hidden_layers": LAYERS, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(own | {"layer_norm_eps": 1e-6} | config))
    inputs = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(inputs))
    return folder
