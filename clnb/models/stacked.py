"""Low-rank corrections that add up: each task's lies on top of all the earlier ones."""

import torch
from torch import Tensor, nn

from clnb.models.calibration import Calibrated, PerTask
from clnb.models.low_rank import CorrectedConv, CorrectedDense


class StackedKernels(nn.Module):
    """Adds the corrections of all tasks up to the active one to a kernel."""

    def __init__(self, versions: PerTask) -> None:
        super().__init__()
        self.versions = versions

    def forward(self, kernel: Tensor) -> Tensor:
        if earlier := list(self.versions)[: self.versions.active]:  # one product for them all
            left = torch.cat([each.get_parameter("left") for each in earlier], 2)
            right = torch.cat([each.get_parameter("right") for each in earlier])
            kernel = kernel + torch.einsum("orn,nic->oirc", left, right)
        return self.versions(kernel)

    def restart(self) -> None:
        """Make the newest correction zero, with new random directions to grow in."""
        left, right = self.versions[-1].parameters()
        nn.init.zeros_(left)
        nn.init.normal_(right, std=right[0].numel() ** -0.5)


class StackedBypasses(StackedKernels):
    """The same for a dense layer."""

    def forward(self, x: Tensor) -> Tensor:
        bypasses = list(self.versions)[: self.versions.active + 1]
        return torch.stack([bypass(x) for bypass in bypasses]).sum(0)

    def restart(self) -> None:
        down, up = self.versions[-1].parameters()
        nn.init.zeros_(up)
        nn.init.normal_(down, std=down[0].numel() ** -0.5)


def stack(model: Calibrated) -> Calibrated:
    """Make a new, corrected model's corrections add up. Give it tasks with `add_on_top`."""
    for layer in list(model.modules()):
        if isinstance(layer, CorrectedConv | CorrectedDense):
            kind = StackedKernels if isinstance(layer, CorrectedConv) else StackedBypasses
            layer.add_module("corrections", kind(layer.corrections))
    return model


def add_on_top(model: Calibrated) -> None:
    """Add a task whose network starts as the previous task's."""
    model.add_task()
    for layer in model.modules():
        if isinstance(layer, StackedKernels):
            layer.restart()
