"""LeNet and the MLP as lists of layers, for methods that choose each layer's width themselves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.backbone import Normalise
from clnb.models.response_norm import ResponseNorm

KERNEL = 5


@dataclass(frozen=True)
class Layer:
    """A hidden layer at any width. A unit is a filter or a neuron."""

    units: int
    """Its width in the usual backbone."""
    span: int
    """The weights between two units: a kernel, a whole feature map, or one."""
    conv: bool = False

    def draw(self, units: int, inputs: int) -> Tensor:
        """Initial weights by He's rule, as `[units, inputs, span]`."""
        return torch.randn(units, inputs, self.span) * math.sqrt(2 / (inputs * self.span))

    def connect(self, h: Tensor, weight: Tensor, bias: Tensor, channels_last: bool) -> Tensor:
        """The units' input, from weights in the shape that `draw` gives."""
        if not self.conv:
            return F.linear(h.flatten(1), weight.flatten(1), bias)
        kernels = weight.unflatten(2, (KERNEL, KERNEL))
        kernels = kernels.to(memory_format=torch.channels_last) if channels_last else kernels
        return F.conv2d(h, kernels, bias, padding=KERNEL // 2)

    def module(self, units: int, inputs: int, bias: bool = True) -> nn.Module:
        """`connect` as a module with its own weights."""
        made: nn.Conv2d | nn.Linear
        if self.conv:
            made = nn.Conv2d(inputs, units, KERNEL, padding=KERNEL // 2, bias=bias)
        else:
            made = nn.Linear(inputs * self.span, units, bias)
        nn.init.kaiming_normal_(made.weight)
        return made if self.conv else nn.Sequential(nn.Flatten(), made)

    def activate(self, h: Tensor) -> Tensor:
        """ReLU, and after a convolution LeNet's response normalisation and pooling."""
        if not self.conv:
            return h.relu()
        return F.max_pool2d(_response_norm(h.shape[1], h.device)(h.relu()), 3, 2, 1)


@cache
def _response_norm(channels: int, device: torch.device) -> nn.Module:
    with torch.inference_mode(False):  # the cached window serves training too
        return ResponseNorm(channels).to(device)


def hidden_layers(backbone: object, shape: Sequence[int]) -> list[Layer]:
    """The layers of the backbone `"mlp"` or `"lenet"`, for images of `shape`."""
    _, height, width = shape
    if backbone == "mlp":
        return [Layer(256, height * width), Layer(256, 1)]
    convolutions = [Layer(filters, KERNEL**2, conv=True) for filters in (20, 50)]
    return [*convolutions, Layer(800, math.ceil(height / 4) * math.ceil(width / 4)), Layer(500, 1)]


def standardiser(mean: tuple[Any, ...], std: tuple[Any, ...]) -> nn.Module:
    """What a backbone does to an image first."""
    return Normalise(mean, std) if mean else nn.Identity()
