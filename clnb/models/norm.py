"""Batch normalisation as continual learning needs it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


class BatchNorm(_BatchNorm):
    """Batch norm that also trains on one sample, and can take the `parts` of a batch apart."""

    parts: Sequence[int] = ()

    def _check_input_dim(self, input: Tensor) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        if self.training and self.parts:
            return torch.cat([self._normalise(part) for part in input.split(list(self.parts))])
        return self._normalise(input)

    def _normalise(self, x: Tensor) -> Tensor:
        if x.numel() == x.shape[1] and self.running_mean is not None:
            # One value a channel has no variance, so the running statistics stand in.
            assert self.running_var is not None
            mean, variance = self.running_mean.clone(), self.running_var.clone()
            return F.batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class BatchNorm1d(BatchNorm, nn.BatchNorm1d):
    """For `[B, C]` or `[B, C, L]`."""


class BatchNorm2d(BatchNorm, nn.BatchNorm2d):
    """For `[B, C, H, W]`."""


def adopt_batch_norms(module: nn.Module) -> None:
    """Turn PyTorch's batch-norm layers into those subclasses, in place and with their state."""
    ours = {nn.BatchNorm1d: BatchNorm1d, nn.BatchNorm2d: BatchNorm2d}
    for layer in module.modules():
        if type(layer) in ours:
            layer.__class__ = ours[type(layer)]  # type: ignore[index]


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    """Every batch-norm layer in a module."""
    return [layer for layer in module.modules() if isinstance(layer, _BatchNorm)]


@contextmanager
def untracked_statistics(module: nn.Module) -> Iterator[None]:
    """For side passes: batch norm may use a batch's statistics, but records none of them."""
    tracking = [layer for layer in batch_norms(module) if layer.track_running_stats]
    for layer in tracking:
        layer.track_running_stats = False
    try:
        yield
    finally:
        for layer in tracking:
            layer.track_running_stats = True


@contextmanager
def separate_statistics(layers: Sequence[_BatchNorm], sizes: Sequence[int]) -> Iterator[None]:
    """Normalise each run of `sizes` rows on its own, as if each had a forward pass to itself."""
    for layer in layers:
        layer.parts = sizes  # type: ignore[assignment]
    try:
        yield
    finally:
        for layer in layers:
            layer.parts = ()  # type: ignore[assignment]
