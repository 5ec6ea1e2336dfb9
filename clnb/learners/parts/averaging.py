"""Weight averaging (Izmailov et al., UAI 2018), for any method."""

from typing import Any

import torch
from torch import Tensor, nn


class WeightAverage(nn.Module):
    """A running average of a module's weights, over about the last `share` of its steps.

    Call `start` when a task begins, `update` after each step, and `copy_to` when the task ends.
    With a share of 0 it holds nothing and changes nothing.
    """

    def __init__(self, share: float = 0.25) -> None:
        super().__init__()
        self.share, self.steps = share, 0

    def start(self, module: nn.Module) -> None:
        """Forget the earlier steps."""
        self.steps = 0
        for place, weight in enumerate(module.parameters()) if self.share else ():
            self.register_buffer(str(place), weight.detach().clone())

    @torch.no_grad()
    def update(self, module: nn.Module) -> None:
        """Count the present weights. The rate falls, so the task's length need not be known."""
        for weight, average in self.beside(module):
            average.lerp_(weight, 1 / (1 + self.share * self.steps))
        self.steps += 1

    @torch.no_grad()
    def copy_to(self, module: nn.Module) -> None:
        """Replace the weights by their averages."""
        for weight, average in self.beside(module):
            weight.copy_(average)

    def beside(self, module: nn.Module) -> list[tuple[Tensor, Tensor]]:
        """Each weight, detached, with its average."""
        weights = module.parameters() if self.share else ()
        return [(w.detach(), self.get_buffer(str(place))) for place, w in enumerate(weights)]

    def get_extra_state(self) -> int:
        return self.steps

    def set_extra_state(self, state: Any) -> None:
        self.steps = state
