"""Starting weights, from the model hub or a folder."""

import errno
import re
from pathlib import Path
from typing import TYPE_CHECKING

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.options import HUB_NAME as HUB_NAME
from thyroflow.tasks.networks.encoder import Encoder
from thyroflow.tasks.networks.spec import Backbone

if TYPE_CHECKING:
    from torch import Tensor

NONE = "none"
DEFAULTS: dict[Backbone, str] = {
    "densenet169": "timm/densenet169.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "small": NONE,
}
_FILE = "model.safetensors"
OPTION = "weights under [model]"


def weights_file(source: str, option: str = OPTION, name: str = _FILE) -> Path:
    """`source` is a folder's absolute path or a name on the hub. `option` is where it was given."""
    return Path(source) / name if Path(source).is_absolute() else _download(source, option, name)


def published(source: str, option: str) -> "dict[str, Tensor]":
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = weights_file(source, option)
    try:
        return load_file(path)
    except (FileNotFoundError, PermissionError, SafetensorError) as error:
        raise InputError(
            f"{option}: {source} holds no readable {_FILE}. Copy that file into it."
        ) from error


def pretrained(backbone: Backbone, source: str) -> Encoder:
    from thyroflow.tasks.networks.backbones import encoder_layers, weights_of

    stored = published(source, OPTION)
    layers = encoder_layers(backbone)
    try:
        layers.load_state_dict(
            {
                _in_our_terms(name): value
                for name, value in stored.items()
                if not name.startswith(("classifier.", "class_layers."))
            }
        )
    except RuntimeError as error:
        raise InputError(
            f"{OPTION}: {source} does not hold the layers of {backbone}. "
            "Set backbone to the network that these weights belong to."
        ) from error
    return Encoder(backbone, weights_of(layers), frozen=True)


def _in_our_terms(name: str) -> str:
    """timm's or MONAI's name for a tensor of the whole network, as the encoder knows it."""
    return re.sub(r"(denselayer\d+)\.(?!layers\.)", r"\1.layers.", name.removeprefix("features."))


def _download(name: str, option: str = OPTION, file: str = _FILE) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    # A connection that breaks midway raises whatever the hub's HTTP library of the day does.
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InputError(
            f"{option}: {name} is not a folder beside the study file, and could not be "
            f"downloaded from the Hugging Face hub ({type(error).__name__}). Check the name and "
            f"the connection, or set {option.split()[0]} to a folder that holds its {file}."
        ) from error
