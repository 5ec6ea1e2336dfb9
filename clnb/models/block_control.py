"""A controller that acts inside a ResNet, after each of its blocks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.models.backbone import Backbone
from clnb.models.resnet import Block


class BlockControl(nn.Module):
    """From a task's embedding to h (1 + γ) + β after every block. It starts as the identity."""

    def __init__(self, backbone: Backbone, embedding: int) -> None:
        super().__init__()
        blocks: list[Any] = [
            layer for layer in backbone.stages[0].children() if isinstance(layer, Block)
        ]
        if not blocks:
            raise InputError("every_block=true needs one of the ResNets as its backbone.")
        self.widths = [2 * block.residual[-1].num_features for block in blocks]
        self.weight = nn.Parameter(torch.zeros(sum(self.widths), embedding))

    def forward(self, backbone: Backbone, x: Tensor, context: Tensor) -> Tensor:
        """`backbone.start(x)` under control. `context` has each sample's task embedding."""
        pairs = iter(F.linear(context, self.weight).split(self.widths, 1))
        h = backbone.normalise(x)
        for layer in backbone.stages[0].children():
            h = layer(h)
            if isinstance(layer, Block):
                gamma, beta = next(pairs).to(h.dtype)[:, :, None, None].chunk(2, 1)
                h = torch.addcmul(beta, 1 + gamma, h)
        return h
