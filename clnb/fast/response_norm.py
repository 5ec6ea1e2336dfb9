"""LeNet's response normalisation on the CPU, with its backward pass written out."""

from typing import Any

import torch
from torch import Tensor

from clnb.models.response_norm import ResponseNorm


class FastResponseNorm(ResponseNorm):
    """`ResponseNorm`, with half the passes over its maps."""

    def normalise(self, x: Tensor, window: Tensor) -> Tensor:
        return _Normalise.apply(x, window) if x.is_cpu else super().normalise(x, window)


class _Normalise(torch.autograd.Function):
    """x / (1 + x² W) ** 0.75. Autograd's own backward pass takes twice as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Tensor) -> Tensor:
        total = ((x * x) @ window).add_(1).to(x.dtype)
        root = total.rsqrt()
        scale = root.sqrt().mul_(root)
        y = x * scale
        ctx.save_for_backward(x, window, scale, y, total)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        x, window, scale, y, total = ctx.saved_tensors
        return (scale * grad).addcmul_(x, (y * grad).div_(total) @ window, value=-1.5), None
