"""A ResNet under a light decoder, from a grey picture to a map of logits a quarter as wide."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from thyroflow.tasks.outlines.spec import Backbone

STRIDE = 4
_GREY_MEAN, _GREY_SD = 0.45, 0.225
"""ImageNet's, over its three channels."""
_NODULE_LOGIT = -3.0
"""A nodule covers about a twentieth of a picture."""

Norm = Callable[[int], nn.Module]
_by_groups = partial(nn.GroupNorm, 4)
"""For layers without pretrained statistics. It does not mix the pictures of a batch."""


class _Block(nn.Module):
    """Its layers are named as in published ResNets."""

    def __init__(self, inputs: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), norm(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), norm(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, norm(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu_()))
        return change.add_(self.downsample(maps)).relu_()


def _resnet(widths: Sequence[int], blocks: Sequence[int], norm: Norm) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=nn.Conv2d(1, widths[0], 7, 2, 3, bias=False),
        bn1=norm(widths[0]),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, (width, count) in enumerate(zip(widths, blocks, strict=True)):
        inputs = [widths[max(stage - 1, 0)], *[width] * (count - 1)]
        layers[f"layer{stage + 1}"] = nn.Sequential(*(_Block(n, width, norm) for n in inputs))
    return nn.Sequential(layers)


class OutlineNetwork(nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone: Backbone = backbone
        if backbone == "small":
            widths, channels = (8, 16, 24, 32), 12
            self.encoder = _resnet(widths, (1, 1, 1, 1), _by_groups)
        else:
            widths, channels = (64, 128, 256, 512), 48
            # The last block has two fifths of the weights, and knows mostly ImageNet's objects.
            self.encoder = _resnet(widths, (2, 2, 2, 1), nn.BatchNorm2d)
        self.lateral = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, channels, 1), _by_groups(channels)) for width in widths
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, channels, 3, 1, 1), _by_groups(channels), nn.ReLU())
            for _ in widths
        )
        self.output = nn.Conv2d(channels, 1, 1)
        nn.init.constant_(self.output.get_parameter("bias"), _NODULE_LOGIT)
        self.eval()

    def forward(self, grey: Tensor) -> Tensor:
        """From (n, 1, y, x) between 0 and 1."""
        maps = [self.encoder[:4]((grey - _GREY_MEAN) / _GREY_SD)]
        for stage in list(self.encoder)[4:]:
            maps.append(stage(maps[-1]))
        above = None
        for lateral, decode in zip(self.lateral[::-1], self.decoder, strict=True):
            level = lateral(maps.pop())
            if above is not None:
                level = level + functional.interpolate(above, level.shape[2:], mode="bilinear")
            above = decode(level)
        logits: Tensor = self.output(above)
        return logits

    def start_from(self, pretrained: Mapping[str, Tensor]) -> None:
        """Edges and speckle need no new layers, and leaving the first saves a quarter of a step."""
        self.encoder.load_state_dict(pretrained)
        self.encoder[:5].requires_grad_(False)

    def load_published(self, stored: Mapping[str, Tensor]) -> None:
        """From a ResNet-18 for three channels."""
        layers = {name: stored[name] for name in self.encoder.state_dict()}
        grey = torch.sum(stored["conv1.weight"], dim=1, keepdim=True)
        self.encoder.load_state_dict(layers | {"conv1.weight": grey})
