"""Classifiers with a closed form. They keep sums, so the order of the samples changes nothing.

`add` counts a batch of features, `solve` turns the sums into weights, and a call gives logits.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.gaussians import Gaussians
from clnb.models.heads import MASKED
from clnb.mps import off_mps


class ClassMeans(nn.Module):
    """The cosine between a sample's features and each class's mean."""

    counts: Tensor
    sums: Tensor
    weight: Tensor
    bias: Tensor
    solved: bool

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(0))
        self.register_buffer("sums", torch.zeros(0, width))
        # They follow from the sums, so no file holds them.
        self.register_buffer("weight", torch.zeros(0, width), persistent=False)
        self.register_buffer("bias", torch.zeros(0), persistent=False)
        self.solved = False
        self.register_load_state_dict_post_hook(_forget_solution)

    def grow(self, classes: int) -> None:
        """Make room for this many classes in all."""
        more = max(0, classes - len(self.counts))
        self.counts, self.sums = F.pad(self.counts, (0, more)), F.pad(self.sums, (0, 0, 0, more))
        self.solved = False

    def lift(self, features: Tensor) -> Tensor:
        """What is counted of the features."""
        return F.normalize(features)

    @torch.no_grad()
    def add(self, features: Tensor, y: Tensor) -> None:
        """Count samples, each of the class numbered `y`."""
        members = (torch.arange(len(self.counts), device=y.device)[:, None] == y).float()
        self.count(self.lift(features.float()), members)
        self.solved = False

    def count(self, h: Tensor, members: Tensor) -> None:
        """Add to the sums. `members` has a row for each class, with a 1 for each of its samples."""
        self.counts += members.sum(1)
        self.sums.addmm_(members, h)

    def embed(self, h: Tensor) -> Tensor:
        """What the weights multiply, from what was counted."""
        return h

    def solution(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias."""
        return F.normalize(self.sums), torch.zeros_like(self.counts)

    def solve(self) -> None:
        """Bring the weights up to date. A class with no sample is never the answer."""
        if not self.solved:
            blank = self.sums.new_zeros(len(self.counts), self.weight.shape[1]), self.counts
            weight, bias = self.solution() if self.counts.any() else blank
            self.weight = weight.float().to(self.sums)
            self.bias = bias.float().to(self.sums).masked_fill(self.counts == 0, MASKED)
            self.solved = True

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            self.solve()
            return F.linear(self.embed(self.lift(features.float())), self.weight, self.bias)


def _forget_solution(readout: nn.Module, _: object) -> None:
    vars(readout)["solved"] = False


class Discriminant(ClassMeans):
    """Linear discriminant analysis: class means μ, and one covariance Σ within the classes."""

    scatter: Tensor

    def __init__(self, width: int, shrinkage: float | None = None) -> None:
        super().__init__(width)
        self.shrinkage = shrinkage
        self.register_buffer("scatter", torch.zeros(width, width))

    def lift(self, features: Tensor) -> Tensor:
        return features

    def count(self, h: Tensor, members: Tensor) -> None:
        """Chan's update: it squares only deviations, which float32 can hold."""
        old, new = self.counts, members.sum(1)
        means = members @ h / new.clamp_min(1)[:, None]
        within = h - members.T @ means
        moved = means - self.sums / old.clamp_min(1)[:, None]
        moved *= (old * new / (old + new).clamp_min(1)).sqrt()[:, None]
        self.scatter.addmm_(within.T, within).addmm_(moved.T, moved)
        super().count(h, members)

    def solution(self) -> tuple[Tensor, Tensor]:
        return self.gaussians().linear()

    def gaussians(self) -> Gaussians:
        """With the covariance (1 − ε) Σ + ε I, or with no `shrinkage` ε, a rounded Σ."""
        means = self.sums / self.counts.clamp_min(1)[:, None]
        covariance, share = self.scatter / self.counts.sum(), self.shrinkage
        if share is None:
            added = self.rounding() * covariance.diagonal().mean().item() + 1e-6
            share = added / (1 + added)
        return Gaussians.of_covariance(means, (1 - share) * covariance).widened(share)

    def rounding(self) -> float:
        """The variance to add in every direction, over the mean one. Few samples need much."""
        spare = (self.counts - 1).clamp_min(0).sum().item()
        return len(self.scatter) / (spare + 1)


class RoundedDiscriminant(Discriminant):
    """For a few samples a class: features of length 1, and Σ + 3 times its mean variance."""

    def lift(self, features: Tensor) -> Tensor:
        return F.normalize(features)

    def rounding(self) -> float:
        return 3


class WideDiscriminant(ClassMeans):
    """`Discriminant` for thousands of features: half a product a batch, and no eigenvectors."""

    origin: Tensor
    gram: Tensor

    def __init__(self, width: int, ridge: float) -> None:
        super().__init__(width)
        self.ridge = ridge
        self.register_buffer("origin", torch.zeros(width))
        self.register_buffer("gram", torch.zeros(width, width))

    def lift(self, features: Tensor) -> Tensor:
        return features

    def count(self, h: Tensor, members: Tensor) -> None:
        """Sums are taken about the first batch's mean, where float32 can hold them."""
        self.origin.copy_(self.origin.where(self.counts.any(), h.mean(0)))
        add_products(self.gram, h := self.embed(h))
        super().count(h, members)

    def embed(self, h: Tensor) -> Tensor:
        return h - self.origin

    def solution(self) -> tuple[Tensor, Tensor]:
        means = self.sums / self.counts.clamp_min(1)[:, None]
        covariance = self.gram.addmm(means.T, self.sums, alpha=-1).div_(self.counts.sum())
        # With one sample a class there is no variance within classes, but only rounding.
        least = 1e-4 * self.gram.diagonal().mean() / self.counts.sum() + 1e-12
        added = self.ridge * covariance.diagonal().mean() + least
        weight = off_mps(ridge_solve, covariance, added, means)
        return weight, (weight * means).sum(1) / -2


class RandomRidge(ClassMeans):
    """Ridge regression from `units` random features, ReLU(xW), to one-hot labels."""

    projection: Tensor
    gram: Tensor

    def __init__(self, width: int, units: int, ridge: float) -> None:
        super().__init__(units)
        self.ridge = ridge
        self.register_buffer("projection", torch.randn(width, units))
        self.register_buffer("gram", torch.zeros(units, units))

    def lift(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu_()

    def count(self, h: Tensor, members: Tensor) -> None:
        add_products(self.gram, h)
        super().count(h, members)

    def solution(self) -> tuple[Tensor, Tensor]:
        """(G + λI) W = Q, where λ is `ridge` times the mean of ‖h‖²."""
        strength = self.ridge * self.gram.diagonal().sum() / self.counts.sum() + 1e-12
        return off_mps(ridge_solve, self.gram, strength, self.sums), torch.zeros_like(self.counts)


def add_products(gram: Tensor, h: Tensor) -> None:
    """G += hᵀh. G is symmetric, so only its blocks on and below the diagonal are kept."""
    for first in range(0, h.shape[1], 1024):
        rows = slice(first, first + 1024)
        gram[rows, : rows.stop].addmm_(h[:, rows].T, h[:, : rows.stop])


def ridge_solve(gram: Tensor, strength: Tensor, targets: Tensor) -> Tensor:
    """W for W (G + λI) = `targets`. Only G's lower triangle is read."""
    system = gram.clone()
    system.diagonal().add_(strength)
    factor, failed = torch.linalg.cholesky_ex(system)
    if failed:  # float32 is too short for so weak a ridge
        factor = torch.linalg.cholesky(system.double())
    return torch.cholesky_solve(targets.T.to(factor), factor).T.float()
