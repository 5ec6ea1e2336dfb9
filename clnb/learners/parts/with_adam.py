"""The released way to train with Adam. New methods set `optimiser = "adam"`."""

import torch

from clnb.learners.base import Learner
from clnb.learners.parts.optimisers import adam


class WithAdam(Learner):
    """A learner whose default is Adam."""

    optimiser, lr, momentum, weight_decay = "adam", 1e-3, 0.9, 0.0
    added_settings = {"optimiser": "adam"}


def as_adam(sgd: torch.optim.Optimizer, lr: float, momentum: float) -> torch.optim.Optimizer:
    """Adam on the parameters of `sgd`, each with the weight decay that it has there."""
    groups = [{key: g[key] for key in ("params", "weight_decay")} for g in sgd.param_groups]
    return adam(groups, lr, momentum)
