"""Local response normalisation, which LeNet has after each convolution."""

from typing import Any

import torch
from torch import Tensor, nn


class ResponseNorm(nn.Module):
    """`nn.LocalResponseNorm(9, alpha=1e-3)`, with the window's sum as one matrix product."""

    window: Tensor
    fused = False
    """Whether the CPU takes the written-out backward pass. `Runtime.place` sets it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        window = torch.full((channels, channels), 1e-3 / 9).triu(-4).tril(4)
        self.register_buffer("window", window, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.normalise(x.permute(0, 2, 3, 1), self.window.to(x.dtype)).permute(0, 3, 1, 2)

    def normalise(self, x: Tensor, window: Tensor) -> Tensor:
        """x / (1 + x² W) ** 0.75, with the channels along the last axis."""
        if self.fused and x.is_cpu:
            return _Normalise.apply(x, window)
        root = ((x * x) @ window + 1).rsqrt()
        return x * (root.sqrt() * root).to(x.dtype)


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
