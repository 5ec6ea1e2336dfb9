"""A copy of a network that follows it slowly."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from clnb.models import Network


class Trailing(nn.Module):
    """An exponential moving average of a network's weights, as a network that takes no gradient."""

    def __init__(self, net: Network) -> None:
        super().__init__()
        self.net = deepcopy(net).requires_grad_(False)
        self.steps = 0

    @torch.no_grad()
    def grow(self, net: Network) -> None:
        """Take over the heads and the outputs that `net` has gained."""
        old = self.net.heads
        if old.weight.shape != net.heads.weight.shape:
            self.net.heads = deepcopy(net.heads).requires_grad_(False)
            heads, classes = old.bias.shape
            self.net.heads.weight[:heads, :classes] = old.weight
            self.net.heads.bias[:heads, :classes] = old.bias

    @torch.no_grad()
    def follow(self, net: Network, rate: float) -> None:
        """Move each weight this share of the way to `net`'s. At first it is a plain mean."""
        self.steps += 1
        if self.steps == 1:  # the first batch may have settled more than weights
            self.net.load_state_dict(net.state_dict())
        rate = max(rate, 1 / self.steps)
        torch._foreach_lerp_(list(self.parameters()), list(net.parameters()), rate)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.net(x, tasks)
