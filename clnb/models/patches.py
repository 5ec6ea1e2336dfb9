"""Networks whose first layer is not trained, but cut from the first images that they meet.

Coates and Ng (ICML 2011) found that whitened patches of the data make as good a first layer as
learned filters do. Such a layer needs no backward pass, and cannot forget.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.models.backbone import Backbone
from clnb.models.norm import BatchNorm2d
from clnb.models.resnet import conv3x3

SIDE = 5
MOST_IMAGES = 16  # that the patches are cut from
SMOOTHING = 0.016  # of the mean variance, added before whitening so that noise is not blown up
THRESHOLD = 0.25  # in standard deviations of a filter's response


class Patches(nn.Module):
    """How much each cell of a grid resembles each of `count` whitened patches.

    The patches are random until the first training batch, from which they are then drawn for good.
    """

    filters: Tensor
    centre: Tensor

    def __init__(self, shape: Sequence[int], count: int, grid: int) -> None:
        super().__init__()
        channels, *sides = shape
        self.cell = [math.ceil(side / grid) for side in sides]
        self.sides = [math.ceil(side / cell) for side, cell in zip(sides, self.cell, strict=True)]
        self.drawn = False
        self.register_buffer("filters", torch.randn(count, channels, SIDE, SIDE) / SIDE)
        self.register_buffer("centre", torch.zeros(channels, 1, 1))

    @torch.no_grad()
    def draw_once(self, x: Tensor) -> None:
        """Take the filters from these images, unless that has been done."""
        if self.drawn:
            return
        images = x[:MOST_IMAGES].cpu().double()  # autocast leaves float64 alone
        centre = images.mean((0, 2, 3))[:, None, None]
        patches = F.unfold(images - centre, SIDE, padding=SIDE // 2).transpose(1, 2).flatten(0, 1)
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        whiten = axes * (variances + SMOOTHING * variances.mean() + 1e-12).rsqrt() @ axes.T
        chosen = patches[torch.randint(len(patches), (len(self.filters),))]
        self.filters.copy_((F.normalize(chosen @ whiten) @ whiten).view(self.filters.shape))
        self.centre.copy_(centre)
        self.drawn = True

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self.draw_once(x)
        x = (x - self.centre).contiguous(memory_format=torch.channels_last)
        bias = self.filters.new_full((len(self.filters),), -THRESHOLD)
        responses = F.conv2d(x, self.filters, bias, padding=SIDE // 2).relu_()
        pooled = F.avg_pool2d(responses, self.cell, ceil_mode=True)
        return (pooled + 1e-6).sqrt()  # the root evens the variances, and has no slope at 0

    def get_extra_state(self) -> bool:
        return self.drawn

    def set_extra_state(self, state: bool) -> None:
        self.drawn = state


def patch_net(
    shape: Sequence[int], count: int, grid: int, widths: Sequence[int] = (), pool: int = 1
) -> Backbone:
    """`Patches`, a 3×3 convolution that halves the maps for each of `widths`, and a last `pool`.

    The features keep their places: with few samples, an average over the image loses much.
    """
    if shape[1] == 1:
        raise InputError("Patches are for images, and these samples are vectors. Use backbone=mlp.")
    patches = Patches(shape, count, grid)
    layers: list[nn.Module] = [patches, BatchNorm2d(count, affine=False)] if widths else [patches]
    for inputs, outputs in pairwise([count, *widths]):
        halve = nn.MaxPool2d(2, ceil_mode=True)
        layers += [conv3x3(inputs, outputs), halve, BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    layers += [nn.AvgPool2d(pool, ceil_mode=True)] if pool > 1 else []
    places = math.prod(math.ceil(side / 2 ** len(widths) / pool) for side in patches.sides)
    features = [count, *widths][-1] * places
    return Backbone([nn.Sequential(*layers, nn.Flatten())], [features], nn.Identity())
