"""A ResNet in which every stage yields features of its own, as MOSE needs."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.backbone import Backbone, Extra, pool
from clnb.models.norm import BatchNorm2d
from clnb.models.resnet import Block


def halving(inputs: int, outputs: int) -> nn.Sequential:
    """Two separable convolutions. The first halves the maps."""
    layers: list[nn.Module] = []
    for stride, width in ((2, inputs), (1, outputs)):
        spatial = nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs, bias=False)
        layers += [spatial, nn.Conv2d(inputs, width, 1, bias=False), BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers)


class Branch(nn.Module):
    """Gates a stage's maps, and brings them through the later stages' `widths` to features."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.gate = nn.Sequential(halving(widths[0], widths[0]), BatchNorm2d(widths[0]), nn.ReLU())
        self.align = nn.Sequential(*(halving(*pair) for pair in pairwise(widths)))

    def forward(self, maps: Tensor) -> Tensor:
        gate = F.interpolate(self.gate(maps), maps.shape[2:], mode="bilinear").sigmoid()
        return pool(self.align(gate.to(maps.dtype) * maps))


class Experts(Backbone):
    """The features of each of a ResNet's stages, side by side: `count` runs of equal length."""

    def __init__(self, resnet: Backbone) -> None:
        layers = list(resnet.stages[0].children())
        starts: dict[int, int] = {}  # each width's first block
        for place, layer in enumerate(layers):
            if isinstance(layer, Block):
                starts.setdefault(layer.residual.get_parameter("0.weight").shape[0], place)
        widths, cuts = list(starts), [0, *list(starts.values())[1:], len(layers)]
        stages = [nn.Sequential(*layers[start:end]) for start, end in pairwise(cuts)]
        super().__init__(stages, [*widths[:-1], len(widths) * widths[-1]])
        self.normalise, self.count = resnet.normalise, len(widths)
        self.branches = nn.ModuleList(Branch(widths[first:]) for first in range(self.count - 1))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.weight.requires_grad:
                nn.init.kaiming_normal_(layer.weight, mode="fan_out")

    def finish(self, h: Tensor, extra: Extra | None = None) -> Tensor:
        features = []
        for branch, stage in zip(self.branches, self.stages[1:], strict=True):
            features.append(branch(h))
            h = stage(h)
        return torch.cat([*features, pool(self.activation(h))], 1)
