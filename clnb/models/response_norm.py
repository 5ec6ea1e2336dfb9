"""Local response normalisation, which LeNet has after each convolution."""

import torch
from torch import Tensor, nn


class ResponseNorm(nn.Module):
    """`nn.LocalResponseNorm(9, alpha=1e-3)`, with the window's sum as one matrix product."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        window = torch.full((channels, channels), 1e-3 / 9).triu(-4).tril(4)
        self.register_buffer("window", window, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.normalise(x.permute(0, 2, 3, 1), self.window.to(x.dtype)).permute(0, 3, 1, 2)

    def normalise(self, x: Tensor, window: Tensor) -> Tensor:
        """x / (1 + x² W) ** 0.75, with the channels along the last axis."""
        root = ((x * x) @ window + 1).rsqrt()
        return x * (root.sqrt() * root).to(x.dtype)
