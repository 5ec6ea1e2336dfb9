"""The MLP of the CTN paper and the LeNet of the CCLL paper."""

import math
from collections.abc import Sequence

from torch import nn

from clnb.models.backbone import Backbone
from clnb.models.norm import BatchNorm1d, BatchNorm2d
from clnb.models.response_norm import ResponseNorm


def xavier_linear(inputs: int, outputs: int) -> nn.Linear:
    """A linear layer with Xavier's initialisation and no initial bias."""
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def identity(shape: Sequence[int]) -> Backbone:
    """No layer at all, for samples that are features already."""
    return Backbone([nn.Flatten()], [math.prod(shape)], nn.Identity(), xavier_linear)


def mlp(shape: Sequence[int], width: int = 256) -> Backbone:
    """Two hidden layers."""
    first = nn.Sequential(nn.Flatten(), xavier_linear(math.prod(shape), width))
    return Backbone([first, xavier_linear(width, width)], [width, width], linear=xavier_linear)


def lenet(shape: Sequence[int], batch_norm: bool = False) -> Backbone:
    """The 20-50-800-500 LeNet. With `batch_norm`, that follows all four layers instead."""

    def block(inputs: int, outputs: int) -> list[nn.Module]:
        conv, pool = nn.Conv2d(inputs, outputs, 5, padding=2), nn.MaxPool2d(3, 2, 1)
        if batch_norm:
            return [conv, BatchNorm2d(outputs), pool, nn.ReLU()]  # pooling and ReLU commute
        return [conv, nn.ReLU(), ResponseNorm(outputs), pool]

    def dense(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, outputs), *([BatchNorm1d(outputs)] if batch_norm else [])]

    channels, height, width = shape
    flat = 50 * math.ceil(height / 4) * math.ceil(width / 4)
    first = nn.Sequential(*block(channels, 20), *block(20, 50), nn.Flatten(), *dense(flat, 800))
    backbone = Backbone([first, nn.Sequential(*dense(800, 500))], [800, 500])
    for layer in backbone.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and not batch_norm:
            nn.init.kaiming_normal_(layer.weight)  # nothing else keeps the signal's scale
    return backbone
