"""Inferring a sample's task: linear discriminant analysis on a frozen network's features.

A task stores where its classes lie and how they scatter. These add up over any set of tasks, so
no old sample is needed when a task comes or goes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.gaussians import Gaussians

DIRECTIONS = 16
FAR = 1.7  # times the mean squared distance of a sample from its class's centre
SHRINKAGE = 3  # how much round scatter is added, in units of the mean variance
SHARPNESS = 0.5  # of a task's probability, against that of true Gaussians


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

    def strangeness(self, features: Tensor) -> Tensor:
        """The squared distance to the nearest centre, over what its own samples seldom pass."""
        points = F.normalize(features)
        distances = (
            1 + self.centres.square().sum(1).to(points) - 2 * points @ self.centres.T.to(points)
        )
        return distances.amin(1) / (FAR * self.variance.to(points) * points.shape[1] + 1e-12)


class Router(nn.Module):
    """Gives the number of the task with the nearest class, by the tasks' pooled covariance."""

    weight: Tensor
    bias: Tensor
    owners: Tensor
    members: Tensor

    def __init__(self, clouds: Sequence[Cloud], photos: Sequence[Tensor] | None = None) -> None:
        """`photos` has each task's samples a class, to allow for the noise in a mean of few."""
        super().__init__()
        centres = torch.cat([cloud.centres for cloud in clouds])
        scatter = torch.cat([cloud.scatter for cloud in clouds]) / len(clouds) ** 0.5
        variances = torch.stack([cloud.variance for cloud in clouds]).double()
        added = SHRINKAGE * variances.mean() + 1e-12
        pooled = Gaussians.of_factor(centres, scatter)
        weight, bias = pooled.widened(added).linear()
        if photos is not None:
            # A mean of n samples is off by 1/n of a sample's own distance from its class.
            shares = torch.stack([own.clamp_max(1000).sum() for own in photos]).double()
            whole = centres.shape[1] * variances @ shares / shares.sum()
            discounted = (pooled.variances.square() / (pooled.variances + added)).sum()
            bias += (whole - discounted).clamp_min(0) / added / torch.cat(list(photos)) / 2
        owners = [number for number, cloud in enumerate(clouds) for _ in cloud.centres]
        self.register_buffer("weight", weight.float())
        self.register_buffer("bias", bias.float())
        self.register_buffer("owners", torch.tensor(owners))
        self.register_buffer("members", F.one_hot(self.owners).float())

    def forward(self, features: Tensor) -> Tensor:
        return self.owners[F.linear(F.normalize(features), self.weight, self.bias).argmax(1)]

    def probabilities(self, features: Tensor) -> Tensor:
        """Of each task, `[B, tasks]`."""
        logits = SHARPNESS * F.linear(F.normalize(features), self.weight, self.bias)
        return logits.softmax(1) @ self.members
