"""AnaCP's classifier: a projection that parts the classes, and ridge regression after it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.gaussians import Gaussians
from clnb.models.readouts import Discriminant, RandomRidge, add_products, ridge_solve
from clnb.mps import off_mps

SAMPLES_A_PASS = 1024


class GeluSums(RandomRidge):
    """The sums for a regression from GELU(xW) to any target that depends only on the class."""

    def lift(self, features: Tensor) -> Tensor:
        return F.gelu(features @ self.projection)


class ContrastiveRidge(Discriminant):
    """It keeps the classes' Gaussians, and sums for each of the `projections`."""

    projection: Tensor
    maps: Tensor

    def __init__(self, width: int, units: int, ridge: float, projections: int, drawn: int) -> None:
        super().__init__(width)
        self.ridge, self.drawn = ridge, drawn
        self.layers: Any = nn.ModuleList(GeluSums(width, units, ridge) for _ in range(projections))
        self.register_buffer("projection", torch.randn(width, units))
        self.register_buffer("maps", torch.zeros(projections, width, units), persistent=False)
        self.weight = torch.zeros(0, units)

    def grow(self, classes: int) -> None:
        super().grow(classes)
        for layer in self.layers:
            layer.grow(classes)

    def lift(self, features: Tensor) -> Tensor:
        return F.normalize(features)

    def count(self, h: Tensor, members: Tensor) -> None:
        super().count(h, members)
        for layer in self.layers:
            layer.count(layer.lift(h), members)

    def embed(self, h: Tensor) -> Tensor:
        pairs = zip(self.layers, self.maps, strict=True)
        moved = torch.stack([F.normalize(F.linear(layer.lift(h), map_)) for layer, map_ in pairs])
        return F.gelu(moved.mean(0) @ self.projection)

    def solution(self) -> tuple[Tensor, Tensor]:
        seen, ridge = self.counts.nonzero()[:, 0], self.counts.new_tensor(self.ridge)
        classes = self.gaussians()
        classes.means = classes.means[seen.cpu()]
        targets = spread(classes).float().to(self.sums)
        for layer, map_ in zip(self.layers, self.maps, strict=True):
            map_.copy_(off_mps(ridge_solve, layer.gram, ridge, targets.T @ layer.sums[seen]))

        # A generator of its own keeps the answers the same whenever they are asked for.
        samples = classes.sample(self.drawn, torch.Generator().manual_seed(0)).float().to(self.sums)
        y = seen.repeat_interleave(self.drawn)
        units = self.projection.shape[1]
        gram, sums = samples.new_zeros(units, units), samples.new_zeros(len(self.counts), units)
        for x, labels in zip(samples.split(SAMPLES_A_PASS), y.split(SAMPLES_A_PASS), strict=True):
            add_products(gram, h := self.embed(x))
            sums += F.one_hot(labels, len(sums)).T.float() @ h
        return off_mps(ridge_solve, gram, ridge, sums), torch.zeros_like(self.counts)


def spread(classes: Gaussians) -> Tensor:
    """The classes' targets: their whitened means, with 1 added to every singular value."""
    centre = classes.means.mean(0)
    left, lengths, right = torch.linalg.svd(classes.whiten(classes.means - centre), False)
    lengths += lengths > 1e-6 * lengths[0]  # centring leaves one direction that is only rounding
    return F.normalize(classes.whiten(left * lengths @ right) + centre)
