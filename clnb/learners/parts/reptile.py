"""Reptile's update (Nichol, Achiam and Schulman, arXiv 1803.02999, 2018)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def reptile(module: nn.Module, rate: float) -> Iterator[None]:
    """Keep only `rate` of the move that the weights make in the block: θ₀ + rate (θ - θ₀).

    Buffers, such as batch norm's statistics, stay as the block leaves them.
    """
    starts = [weight.detach().clone() for weight in module.parameters()]
    yield
    with torch.no_grad():
        for weight, start in zip(module.parameters(), starts, strict=True):
            weight.lerp_(start, 1 - rate)
