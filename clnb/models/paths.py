"""RPSNet's ResNet of parallel modules (Rajasegaran, Hayat, Khan, Khan and Shao, NeurIPS 2019)."""

from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor, nn

from clnb.models.backbone import Backbone
from clnb.models.resnet import Block
from clnb.models.supplied_weights import drop_values


class Paths(nn.Module):
    """Stages that each return ReLU(skip(x) + the sum of their active modules).

    A path names one module a stage, and a module is active once any path has named it. Only the
    active modules hold weights: `routes[p][l]` is stage l's module if path p was the first to
    name it, and is empty otherwise. The first path is the stem and the blocks of `resnet`.
    """

    def __init__(self, resnet: Backbone) -> None:
        super().__init__()
        blocks = [layer for layer in resnet.modules() if isinstance(layer, Block)]
        self.skips = nn.ModuleList(block.shortcut for block in blocks)
        self.routes: Any = nn.ModuleList([_modules(resnet)])
        self.paths = [[0] * (1 + len(blocks))]

    def add(self, resnet: Backbone) -> None:
        """Freeze all so far, and open a path of `resnet`'s modules, which `choose` then names."""
        self.requires_grad_(False).routes.append(_modules(resnet))
        self.paths.append([])

    def choose(self, path: Sequence[int]) -> None:
        """Name the newest path. Its modules are drawn afresh, or dropped if they exist already."""
        self.paths[-1] = list(path)
        for stage, module in enumerate(self.routes[-1]):
            if module not in self.active(stage):
                drop_values([*module.parameters(), *module.buffers()])
                continue
            for layer in module.modules():
                if isinstance(layer, nn.Conv2d):
                    layer.reset_parameters()

    def active(self, stage: int) -> list[nn.Module]:
        """The modules of a stage that lie on any path."""
        named = [path[stage] for path in self.paths]
        return [self.routes[named.index(number)][stage] for number in sorted(set(named))]

    def forward(self, x: Tensor) -> Tensor:
        for stage, skip in enumerate([None, *self.skips]):
            terms = [module(x) for module in self.active(stage)]
            x = sum(terms[1:], terms[0] if skip is None else terms[0] + skip(x)).relu()
        return x

    def train(self, mode: bool = True) -> Self:
        """Frozen modules stay in evaluation mode, or their statistics would drift."""
        super().train(mode)
        if len(self.routes) > 1:
            for frozen in (self.skips, *self.routes[:-1]):
                frozen.eval()
        return self

    def get_extra_state(self) -> list[list[int]]:
        return [list(path) for path in self.paths]

    def set_extra_state(self, state: list[list[int]]) -> None:
        self.paths = [list(path) for path in state]


def _modules(resnet: Backbone) -> nn.ModuleList:
    """The stem, up to its ReLU, and each block's residual branch."""
    layers = list(resnet.stages[0].children())
    stem = [layer for layer in layers if not isinstance(layer, Block | nn.ReLU)]
    branches = [layer.residual for layer in layers if isinstance(layer, Block)]
    return nn.ModuleList([nn.Sequential(*stem), *branches])
