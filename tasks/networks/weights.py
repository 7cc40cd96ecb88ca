"""Starting weights, from the model hub or a folder."""

import errno
import re
from pathlib import Path

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.networks.encoder import Encoder
from thyroflow.tasks.networks.spec import Backbone

NONE = "none"
DEFAULTS: dict[Backbone, str] = {
    "densenet169": "timm/densenet169.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
    "small": NONE,
}
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE = "model.safetensors"
_OPTION = "weights under [model]"


def weights_file(source: str) -> Path:
    return Path(source) / _FILE if Path(source).is_absolute() else _download(source)


def pretrained(backbone: Backbone, source: str) -> Encoder:
    """`source` is a folder's absolute path or a name on the hub; both hold `model.safetensors`."""
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    from thyroflow.tasks.networks.backbones import encoder_layers, weights_of

    path = weights_file(source)
    try:
        stored = load_file(path)
    except (FileNotFoundError, PermissionError, SafetensorError) as error:
        raise InputError(
            f"{_OPTION}: {source} holds no readable {_FILE}. Copy that file into it."
        ) from error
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
            f"{_OPTION}: {source} does not hold the layers of {backbone}. "
            "Set backbone to the network that these weights belong to."
        ) from error
    return Encoder(backbone, weights_of(layers), frozen=True)


def _in_our_terms(name: str) -> str:
    """timm's or MONAI's name for a tensor of the whole network, as the encoder knows it."""
    return re.sub(r"(denselayer\d+)\.(?!layers\.)", r"\1.layers.", name.removeprefix("features."))


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, _FILE))
    # A connection that breaks midway raises whatever the hub's HTTP library of the day does.
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOSPC:
            raise
        raise InputError(
            f"{_OPTION}: {name} is not a folder beside the study file, and could not be "
            f"downloaded from the Hugging Face hub ({type(error).__name__}). Check the name and "
            f"the connection, or set weights to a folder that holds its {_FILE}."
        ) from error
