"""Per-channel arithmetic on large maps with few channels, on the CPU.

In channels-last order PyTorch's kernels work on one pixel's channels at a time. With 20 channels
that is mostly loop overhead, and batch norm's threads even share cache lines, so two run slower
than one. Here a whole row of pixels is one vector, and per-channel values are tiled to match.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def is_narrow(maps: Tensor, channels: int) -> bool:
    """Whether `maps` are large, channels-last and on the CPU, with at most `channels`."""
    return (
        maps.ndim == 4
        and maps.shape[1] <= channels
        and maps.shape[3] >= 8
        and maps.is_cpu
        and not torch.compiler.is_compiling()
        and maps.is_contiguous(memory_format=torch.channels_last)
    )


def as_rows(maps: Tensor) -> Tensor:
    """`[B, C, H, W]` as `[B, H, W * C]`."""
    return maps.permute(0, 2, 3, 1).flatten(2)


def as_maps(rows: Tensor, channels: int) -> Tensor:
    """The inverse of `as_rows`."""
    return rows.unflatten(2, (-1, channels)).permute(0, 3, 1, 2)


class RowBatchNorm(torch.autograd.Function):
    """Batch norm in training mode, with statistics of its own for each run of `parts` samples.

    It returns the output, and each part's mean and unbiased variance.
    """

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, parts: Sequence[int], eps: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        rows, (_, channels, height, width) = as_rows(maps), maps.shape
        counts = torch.tensor(parts)[:, None] * (height * width)
        centred, output = torch.empty_like(rows), torch.empty_like(rows)
        mean = _totals(rows, parts, channels) / counts
        for part, shift, out in zip(
            rows.split(parts), _tiled(mean, width), centred.split(parts), strict=True
        ):
            torch.sub(part, shift, out=out)
        squares = _totals(torch.square(centred, out=output), parts, channels)
        inverse = (squares / counts + eps).rsqrt()
        scale, shift = _tiled(inverse * weight, width), _tiled(bias[None], width)
        for part, factor, out in zip(centred.split(parts), scale, output.split(parts), strict=True):
            torch.addcmul(shift, part, factor, out=out)
        variance = squares / (counts - 1)
        ctx.save_for_backward(centred, inverse, weight, counts)
        ctx.parts = parts
        ctx.mark_non_differentiable(mean, variance)
        return as_maps(output, channels).detach(), mean, variance

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, slope: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        centred, inverse, weight, counts = ctx.saved_tensors
        rows, parts, (_, channels, _, width) = as_rows(slope), ctx.parts, slope.shape
        result = rows * centred
        to_bias, to_weight = (
            _totals(rows, parts, channels),
            _totals(result, parts, channels) * inverse,
        )
        scale = inverse * weight
        factors = [
            _tiled(v, width)
            for v in (scale, -scale * to_bias / counts, -scale * inverse * to_weight / counts)
        ]
        pieces = [whole.split(parts) for whole in (rows, centred, result)]
        for own, constant, along, part, inputs, out in zip(*factors, *pieces, strict=True):
            torch.addcmul(constant, part, own, out=out).addcmul_(inputs, along)
        return as_maps(result, channels), to_weight.sum(0), to_bias.sum(0), None, None


def _totals(rows: Tensor, parts: Sequence[int], channels: int) -> Tensor:
    """Each part's sum for each channel."""
    sums = torch.stack([part.sum((0, 1)) for part in rows.split(parts)])
    return sums.view(len(parts), -1, channels).sum(1)


def _tiled(values: Tensor, width: int) -> Tensor:
    return values[:, None].expand(-1, width, -1).flatten(1)
