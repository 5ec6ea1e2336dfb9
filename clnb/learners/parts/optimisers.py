"""The values of the shared settings `optimiser` and `schedule`."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import torch

from clnb.errors import unknown

Optimiser = Literal["sgd", "adam"]
Schedule = Literal["steps", "cosine", "one_cycle"]
ADAM_DEFAULTS = {"lr": 1e-3, "momentum": 0.9}
RISE = 0.2  # the share of a task's epochs over which one cycle's rate rises


def sgd(groups: list[dict[str, Any]], lr: float, momentum: float) -> torch.optim.Optimizer:
    """Stochastic gradient descent."""
    return torch.optim.SGD(groups, lr, momentum, foreach=True)


def adam(
    groups: list[dict[str, Any]], lr: float, momentum: float, capturable: bool = False
) -> torch.optim.Optimizer:
    """Adam, with `momentum` as its β₁."""
    return torch.optim.Adam(groups, lr, (momentum, 0.999), fused=True, capturable=capturable)


def rate_factor(
    schedule: str, epoch: int, epochs: int, milestones: Sequence[float], decay: float
) -> float:
    """The share of the full rate that an epoch trains at."""
    if schedule == "cosine":
        return (1 + math.cos(math.pi * epoch / epochs)) / 2
    if schedule == "one_cycle":
        done = (epoch + 0.5) / epochs
        return min(done / RISE, (1 - done) / (1 - RISE))
    if schedule != "steps":
        raise unknown("schedule", schedule, get_args(Schedule))
    return decay ** sum(epoch >= max(1, round(share * epochs)) for share in milestones)
