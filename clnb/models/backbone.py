"""The shared network that turns images into features."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.mps import off_mps

Extra = Callable[[int, Tensor], Tensor]
"""Given a stage's number and output, returns what to add to that stage's features."""


class Backbone(nn.Module):
    """Stages in a row, each followed by `activation`, then average pooling: `[B, width]`.

    A stage ends where CTN's controller may act. `widths` has each stage's number of channels.
    """

    integers = False
    """Whether it takes whole numbers, such as token ids."""

    def __init__(
        self,
        stages: Sequence[nn.Module],
        widths: Sequence[int],
        activation: nn.Module | None = None,
        linear: Callable[[int, int], nn.Linear] = nn.Linear,
    ) -> None:
        super().__init__()
        self.normalise: nn.Module = nn.Identity()
        self.stages = nn.ModuleList(stages)
        self.activation = nn.ReLU() if activation is None else activation
        self.widths = tuple(widths)
        self.linear = linear  # makes layers on top, such as heads, with matching initialisation

    @property
    def width(self) -> int:
        """The number of features."""
        return self.widths[-1]

    def forward(self, x: Tensor, extra: Extra | None = None) -> Tensor:
        return self.finish(self.start(x), extra)

    def start(self, x: Tensor) -> Tensor:
        """The first stage, which no task changes."""
        return self.stages[0](
            self.normalise(x if self.integers or x.is_floating_point() else x.float())
        )

    def finish(self, h: Tensor, extra: Extra | None = None) -> Tensor:
        """From the first stage's output to the features."""
        for number, stage in enumerate(self.stages):
            h = stage(h) if number else h
            h = self.activation(h) + extra(number, h) if extra else self.activation(h)
        return pool(h)


def pool(h: Tensor) -> Tensor:
    """Features `[B, C]` from features, or from maps `[B, C, H, W]`."""
    return h.mean((2, 3)) if h.ndim == 4 else h


class Pool(nn.Module):
    """`pool` as a layer."""

    def forward(self, h: Tensor) -> Tensor:
        return pool(h)


class Resize(nn.Module):
    """Scale images to a square, on the device that holds them."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2:] == (self.size, self.size):
            return x
        shrinks = self.size < max(x.shape[2:])
        return off_mps(F.interpolate, x, size=self.size, mode="bicubic", antialias=shrinks)


class Normalise(nn.Module):
    """Standardise each colour channel, or each column if `mean` is one row."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[Any], std: Sequence[Any]) -> None:
        super().__init__()
        shape = (-1,) if torch.tensor(mean).ndim == 2 else (-1, 1, 1)
        self.register_buffer("mean", torch.tensor(mean).view(shape))
        self.register_buffer("std", torch.tensor(std).view(shape))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std
