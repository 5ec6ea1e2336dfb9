"""Inferring a sample's task: linear discriminant analysis on a frozen network's features.

A task stores where its classes lie and how they scatter. These add up over any set of tasks, so
no old sample is needed when a task comes or goes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DIRECTIONS = 16
SHRINKAGE = 3  # how much round scatter is added, in units of the mean variance


class Cloud(NamedTuple):
    """A task's features, scaled to length 1."""

    centres: Tensor
    """Each class's mean, `[classes, C]`."""
    scatter: Tensor
    """The main directions of variation within classes, each as long as its standard deviation."""
    variance: Tensor
    """The mean variance of one feature within classes."""

    @classmethod
    def around(cls, centres: Tensor, residuals: Tensor) -> "Cloud":
        """From the centres, and some samples' offsets from their own class's centre."""
        _, lengths, directions = torch.linalg.svd(residuals, full_matrices=False)
        scatter = lengths[:DIRECTIONS, None] * directions[:DIRECTIONS] / len(residuals) ** 0.5
        return cls(centres, scatter, residuals.square().mean())


class Router(nn.Module):
    """Gives the number of the task with the nearest class, by the tasks' pooled covariance."""

    weight: Tensor
    bias: Tensor
    owners: Tensor

    def __init__(self, clouds: Sequence[Cloud]) -> None:
        super().__init__()
        centres = torch.cat([cloud.centres for cloud in clouds]).double()
        scatter = torch.cat([cloud.scatter for cloud in clouds]).double()
        ridge = SHRINKAGE * sum(cloud.variance.item() for cloud in clouds) + 1e-12
        # Woodbury's identity inverts (scatterᵀ scatter + ridge I) without a C x C matrix.
        small = scatter @ scatter.T + ridge * torch.eye(len(scatter), dtype=torch.float64)
        weight = centres - torch.linalg.solve(small, scatter @ centres.T).T @ scatter
        owners = [number for number, cloud in enumerate(clouds) for _ in cloud.centres]
        self.register_buffer("weight", weight.float())
        self.register_buffer("bias", (weight * centres).sum(1).float() / -2)
        self.register_buffer("owners", torch.tensor(owners))

    def forward(self, features: Tensor) -> Tensor:
        return self.owners[F.linear(F.normalize(features), self.weight, self.bias).argmax(1)]
