"""Guessing an image's task when each task has a network of its own, with no stored images.

Each rule gives a score for every class of one task. The highest score over all tasks wins, so a
rule chooses the task, and the task's head still chooses the class.
"""

import torch
from torch import Tensor, nn

from clnb.models.gaussians import Gaussians

# A direction's variance is trusted only with this many samples behind it.
SAMPLES_AN_AXIS = 4
TINY = 1e-12


def by_entropy(logits: Tensor) -> Tensor:
    """The task whose head is surest wins. Entropy is a share of the most that its classes allow."""
    most = logits.new_tensor(max(logits.shape[1], 2)).log()
    return logits - logits.amax(1, keepdim=True) - _entropy(logits) / most


def by_density(logits: Tensor, distance: Tensor) -> Tensor:
    """The log of a class's probability over the squared distance from what its task has seen."""
    return logits.log_softmax(1) - distance.clamp_min(TINY).log()[:, None]


def by_relative_distance(logits: Tensor, distance: Tensor, length: Tensor) -> Tensor:
    """The task with the least entropy plus log distance, where short features count as far.

    A ResNet answers a stranger with weak features, which lie near every class at once. `length`
    is their squared length over the task's usual one, from `Density.length`.
    """
    relative = distance.clamp_min(TINY).log() - length.clamp_min(TINY).log()
    return logits - logits.amax(1, keepdim=True) - _entropy(logits) - relative[:, None]


def _entropy(logits: Tensor) -> Tensor:
    log_p = logits.log_softmax(1)
    return -(log_p.exp() * log_p).sum(1, keepdim=True)


class Moments(nn.Module):
    """Running sums of one task's features, from which a `Density` is fitted."""

    counts: Tensor
    sums: Tensor
    products: Tensor

    def __init__(self, classes: int = 0, width: int = 0) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes))
        self.register_buffer("sums", torch.zeros(classes, width))
        self.register_buffer("products", torch.zeros(width, width))

    @torch.no_grad()
    def add(self, features: Tensor, y: Tensor, keep: float = 1.0) -> None:
        """Count a batch, after multiplying the weight of all earlier samples by `keep`."""
        members = (torch.arange(len(self.counts), device=y.device)[:, None] == y).float()
        self.counts.mul_(keep).add_(members.sum(1))
        self.sums.addmm_(members, features, beta=keep)
        self.products.addmm_(features.T, features, beta=keep)


class Density(Gaussians):
    """A task's classes, with the `rank` directions in which their features vary most.

    It keeps `(classes + rank) × width + rank + 1` numbers.
    """

    def __init__(self, classes: int, width: int, rank: int) -> None:
        rank = min(rank, width - 1)
        means, axes = torch.zeros(classes, width), torch.zeros(rank, width)
        super().__init__(means, axes, torch.ones(rank), torch.ones(()))

    def fit(self, moments: Moments, outputs: list[int]) -> None:
        """Fit to the classes that are numbered `outputs` in `moments`."""
        counts, sums = (part.cpu().double()[outputs] for part in (moments.counts, moments.sums))
        total = max(float(counts.sum()), 1)
        means = torch.where(counts[:, None] > 0, sums / counts[:, None], sums.sum(0) / total)
        covariance = (moments.products.cpu().double() - sums.T @ means) / total
        whole = Gaussians.of_covariance(means, covariance).float()
        rank = min(len(self.axes), int(total) // SAMPLES_AN_AXIS)
        least = float(1e-5 * whole.variances[0]) + TINY  # below this lies rounding error
        self.means.copy_(whole.means)
        self.axes[:rank].copy_(whole.axes[:rank])
        self.variances[:rank].copy_(whole.variances[:rank].clamp_min(least))
        self.rest.copy_(whole.variances[rank:].mean().clamp_min(least))

    def forward(self, features: Tensor) -> Tensor:
        """The squared Mahalanobis distance to the nearest class: about `width` on its own task."""
        return self.distances(features).amin(1)

    def length(self, features: Tensor) -> Tensor:
        """The features' squared length, over its mean under this density: about 1 on its task."""
        used = self.axes.square().sum(1)  # 0 for an axis that had too few samples
        spread = used @ self.variances + (features.shape[1] - used.sum()) * self.rest
        return features.square().sum(1) / (self.means.square().sum(1).mean() + spread)
