"""A Gaussian for each class, with one covariance between them.

It is the model behind linear discriminant analysis, a task's density, and the choice of a task.
"""

import torch
from torch import Tensor, nn


class Gaussians(nn.Module):
    """The covariance has `variances` along orthonormal `axes`, and `rest` in all other directions.

    With fewer axes than features it is of low rank (Tipping and Bishop, 1999).
    """

    means: Tensor
    axes: Tensor
    variances: Tensor
    rest: Tensor

    def __init__(self, means: Tensor, axes: Tensor, variances: Tensor, rest: Tensor) -> None:
        super().__init__()
        self.register_buffer("means", means)
        self.register_buffer("axes", axes)
        self.register_buffer("variances", variances)
        self.register_buffer("rest", rest)

    @staticmethod
    def of_covariance(means: Tensor, covariance: Tensor) -> "Gaussians":
        """With every axis, the widest first. It is in float64 on the CPU, which any machine has."""
        variances, axes = (part.flip(-1) for part in torch.linalg.eigh(covariance.cpu().double()))
        variances = variances.clamp_min(0)
        return Gaussians(means.cpu().double(), axes.T, variances, variances.mean())

    @staticmethod
    def of_factor(means: Tensor, factor: Tensor) -> "Gaussians":
        """Likewise for the covariance `factor.T @ factor`, with at most an axis for each row."""
        _, lengths, axes = torch.linalg.svd(factor.cpu().double(), full_matrices=False)
        return Gaussians(means.cpu().double(), axes, lengths.square(), lengths.new_zeros(()))

    def widened(self, variance: Tensor | float) -> "Gaussians":
        """With this much more variance in every direction."""
        return Gaussians(self.means, self.axes, self.variances + variance, self.rest + variance)

    def whiten(self, features: Tensor) -> Tensor:
        """The features, stretched so that the covariance becomes the identity."""
        stretch = self.variances.rsqrt() - self.rest.rsqrt()
        return features * self.rest.rsqrt() + (features @ self.axes.T * stretch) @ self.axes

    def distances(self, features: Tensor) -> Tensor:
        """The squared Mahalanobis distance to each class, `[B, classes]`."""
        middle = self.means.mean(0)  # small terms lose less when they are subtracted below
        points, centres = self.whiten(features - middle), self.whiten(self.means - middle)
        lengths = points.square().sum(1, keepdim=True) + centres.square().sum(1)
        return (lengths - 2 * points @ centres.T).clamp_min(0)

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        """This many draws from each class in turn."""
        means = self.means.repeat_interleave(count, 0)
        noise = torch.randn(means.shape, generator=generator, dtype=means.dtype)
        inverse = Gaussians(self.means, self.axes, 1 / self.variances, 1 / self.rest)
        return means + inverse.whiten(noise)

    def linear(self) -> tuple[Tensor, Tensor]:
        """The weight and the bias of the classes' logits: μᵀΣ⁻¹x − ½ μᵀΣ⁻¹μ."""
        weight = self.whiten(self.whiten(self.means))
        return weight, (weight * self.means).sum(1) / -2
