"""Low-rank corrections of frozen kernels, after RKR (Singh et al., CVPR 2021)."""

from copy import copy
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call

from clnb.models.calibration import Calibrated, PerTask


class LowRank(nn.Module):
    """A change to a kernel, which has rank `rank` as a matrix of (output, row) by (input, column).

    It starts at zero.
    """

    def __init__(self, conv: nn.Conv2d, rank: int) -> None:
        super().__init__()
        kernel = conv.weight
        outputs, inputs, rows, columns = kernel.shape
        self.left = nn.Parameter(kernel.new_zeros(outputs, rows, rank))
        self.right = nn.Parameter(kernel.new_empty(rank, inputs, columns))
        nn.init.normal_(self.right, std=(inputs * columns) ** -0.5)

    def forward(self, kernel: Tensor) -> Tensor:
        return kernel + torch.einsum("orn,nic->oirc", self.left, self.right)


class CorrectedConv(nn.Module):
    """A convolution that runs with one task's correction added to its kernel."""

    def __init__(self, conv: nn.Conv2d, corrections: PerTask) -> None:
        super().__init__()
        self.conv, self.corrections = conv, corrections

    def forward(self, x: Tensor) -> Tensor:
        corrected = {"weight": self.corrections(self.conv.weight)}
        if torch.compiler.is_compiling():
            return functional_call(self.conv, corrected, (x,))
        stand_in = copy(self.conv)  # functional_call would swap the kernel under other threads
        stand_in._parameters = self.conv._parameters | corrected
        return stand_in(x)


class CorrectedDense(nn.Module):
    """A dense layer plus one task's narrow bypass, as in LoRA (Hu et al., ICLR 2022)."""

    def __init__(self, dense: nn.Linear, corrections: PerTask) -> None:
        super().__init__()
        self.dense, self.corrections = dense, corrections

    def forward(self, x: Tensor) -> Tensor:
        return self.dense(x) + self.corrections(x)


def _bypass(dense: nn.Linear, rank: int) -> nn.Module:
    down, up = nn.Linear(dense.in_features, rank, False), nn.Linear(rank, dense.out_features, False)
    nn.init.zeros_(up.weight)
    return nn.Sequential(down, up).to(dense.weight.device)


def correct(model: Calibrated, rank: int, dense: bool = False) -> Calibrated:
    """Give each task a low-rank correction of every calibrated kernel. Call it on a new model.

    With `dense`, the calibrated `Linear` layers get one too, as a transformer needs.
    """
    for name, layer in list(model.network.named_modules()):
        if isinstance(layer, nn.Conv2d) and hasattr(layer, "calibration"):
            corrections = model.for_each_task(partial(LowRank, layer, rank))
            model.network.set_submodule(name, CorrectedConv(layer, corrections))
        elif dense and isinstance(layer, nn.Linear) and hasattr(layer, "calibration"):
            corrections = model.for_each_task(partial(_bypass, layer, rank))
            model.network.set_submodule(name, CorrectedDense(layer, corrections))
    return model
