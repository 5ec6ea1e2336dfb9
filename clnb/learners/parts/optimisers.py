"""The values of the shared settings `optimiser` and `schedule`."""

import math
from collections.abc import Sequence
from typing import Any, Literal, get_args

import torch

from clnb.errors import InputError, unknown

Optimiser = Literal["sgd", "adam", "adamw"]
Schedule = Literal["steps", "cosine", "one_cycle"]
ADAM_DEFAULTS = {"lr": 1e-3, "momentum": 0.9}
ADAMW_DEFAULTS = {"weight_decay": 0.01}
RISE = 0.2  # the share of a task's epochs over which one cycle's rate rises


def sgd(groups: list[dict[str, Any]], lr: float, momentum: float) -> torch.optim.Optimizer:
    """Stochastic gradient descent."""
    return torch.optim.SGD(groups, lr, momentum, foreach=True)


def adam(
    groups: list[dict[str, Any]],
    lr: float,
    momentum: float,
    capturable: bool = False,
    decoupled: bool = False,
) -> torch.optim.Optimizer:
    """Adam, with `momentum` as its β₁. With `decoupled` weight decay it is AdamW."""
    kind = torch.optim.AdamW if decoupled else torch.optim.Adam
    return kind(groups, lr, (momentum, 0.999), weight_decay=0, fused=True, capturable=capturable)


def refuse_adamw(learner: Any) -> None:
    """For a method that protects some entries of a tensor, by giving them no gradient."""
    if learner.optimiser == "adamw":
        raise InputError(
            f"AdamW would shrink the weights that {type(learner).__name__} keeps for earlier "
            "tasks. Use optimiser=adam."
        )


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
