"""ResNet-18, its slim form (Lopez-Paz and Ranzato, 2017) and ResNet-32 (He et al., 2016)."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from clnb.models.backbone import Backbone
from clnb.models.norm import BatchNorm2d

Stem = Literal["plain", "maxpool", "imagenet"]


def conv3x3(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    """A padded 3×3 convolution with no bias."""
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)


class Block(nn.Module):
    """Two convolutions and a shortcut. It returns their sum, before any ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            conv3x3(inputs, outputs, stride),
            BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            conv3x3(outputs, outputs),
            BatchNorm2d(outputs),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride != 1 or inputs != outputs:
            project = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.shortcut = nn.Sequential(project, BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x) + self.shortcut(x)


def resnet(
    channels: int, widths: Sequence[int], blocks: int, stem: Stem, block_relu: bool
) -> Backbone:
    """`blocks` blocks at each width. CTN's code has no ReLU between blocks: `block_relu=False`."""
    inputs = widths[0]
    large = stem == "imagenet"
    first = nn.Conv2d(channels, inputs, 7, 2, 3, bias=False) if large else conv3x3(channels, inputs)
    # Pooling and ReLU commute, and pooling first leaves a quarter of the work.
    pool = [] if stem == "plain" else [nn.MaxPool2d(3, 2, 1)]
    layers = [first, BatchNorm2d(inputs), *pool, nn.ReLU(inplace=True)]
    for width in widths:
        for _ in range(blocks):
            layers.append(Block(inputs, width, stride=1 if inputs == width else 2))
            layers += [nn.ReLU(inplace=True)] if block_relu else []
            inputs = width
    return Backbone([nn.Sequential(*(layers[:-1] if block_relu else layers))], [inputs])
