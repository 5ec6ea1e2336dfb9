"""The base of the methods whose authors train with Adam."""

from collections.abc import Iterable

import torch
from torch import nn

from clnb.learners.base import Learner


class WithAdam(Learner):
    """Adam in place of SGD, on the benchmark's schedule. `momentum` is its β₁."""

    lr = 1e-3
    momentum = 0.9
    weight_decay = 0.0

    def make_optimizer(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        return as_adam(super().make_optimizer(parameters), self.lr, self.momentum)


def as_adam(sgd: torch.optim.Optimizer, lr: float, momentum: float) -> torch.optim.Adam:
    """Adam on the parameters of `sgd`, each with the weight decay that it has there."""
    groups = [{key: g[key] for key in ("params", "lr", "weight_decay")} for g in sgd.param_groups]
    return torch.optim.Adam(groups, lr, (momentum, 0.999), fused=True)
