"""Finding an image's task by asking in turn: "is it of task s, or of a later one?"

A frozen network can still be shown every later task's images. So question s has real statistics
for both of its answers, in the features of the networks up to s, though no image is stored.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from clnb.models.readouts import Discriminant

# A variance below this share of the largest is rounding error, and its direction is arbitrary.
NOISE = 1e-6


class MainDirections(nn.Module):
    """Projects features on the directions in which one task's vary most, at a mean variance of 1.

    Each of an image's views is projected alike: `[B, views, width]` becomes `[B, views × count]`.
    """

    axes: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.register_buffer("axes", torch.zeros(width, count))

    def fit(self, features: Tensor) -> None:
        """Choose the directions."""
        points = features.flatten(0, 1)
        gaps, count = points - points.mean(0), self.axes.shape[1]
        variances, axes = torch.linalg.eigh((gaps.T @ gaps / len(gaps)).cpu().double())
        variances, axes = variances[-count:], axes[:, -count:]
        real = variances > NOISE * variances[-1]
        self.axes.copy_(axes * real / variances.mean().clamp_min(1e-12).sqrt())

    def forward(self, features: Tensor) -> Tensor:
        return (features @ self.axes).flatten(1)


class Question(Discriminant):
    """A linear discriminant among one task's classes, which come first, and all later ones."""

    def __init__(self, width: int, own: int, roundness: float) -> None:
        super().__init__(width)
        self.own, self.roundness = own, roundness

    def solution(self) -> tuple[Tensor, Tensor]:
        """Every question is solved again after every task, so Cholesky's method pays."""
        means = (self.sums / self.counts.clamp_min(1)[:, None]).cpu().double()
        covariance = (self.scatter / self.counts.sum()).cpu().double()
        added = self.roundness * self.rounding() * covariance.diagonal().mean() + 1e-4
        covariance.diagonal().add_(added)
        weight = torch.cholesky_solve(means.T, torch.linalg.cholesky(covariance)).T
        return weight, (weight * means).sum(1) / -2


def in_turn(logits: Sequence[Tensor], own: Sequence[int]) -> Tensor:
    """Each class's log probability: that all earlier questions say "later", and its own says it.

    `logits[s]` is question s's, and its first `own[s]` columns are task s's classes.
    """
    passed, scores = logits[0].new_zeros(()), []
    for answers, count in zip(logits, own, strict=True):
        log_p = passed + answers.log_softmax(1)
        scores.append(log_p[:, :count])
        passed = log_p[:, count:].logsumexp(1, keepdim=True)
    return torch.cat(scores, 1)
