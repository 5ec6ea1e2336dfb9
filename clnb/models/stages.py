"""A network as stages in a row, so that its early part can run once and be shared by all tasks."""

from collections import OrderedDict
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn


class _Tokens(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = copy(transformer)  # without the later layers, which are other stages
        early = ("patch_embed", "pos_drop", "norm_pre")
        self.transformer._modules = {name: transformer._modules[name] for name in early}

    def forward(self, x: Tensor) -> Tensor:
        net = self.transformer
        return net.norm_pre(net._pos_embed(net.patch_embed(x)))


class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def in_a_row(network: Any) -> nn.Module:
    """The network, but with timm's transformer, whose `forward` does more, as a sequence."""
    kind = f"{type(network).__module__}.{type(network).__name__}"
    if kind != "timm.models.vision_transformer.VisionTransformer" or network.global_pool != "token":
        return network
    return nn.Sequential(
        OrderedDict(
            tokens=_Tokens(network),
            blocks=network.blocks,
            norm=network.norm,
            pool=_ClassToken(),
            fc_norm=network.fc_norm,
            head=network.head,
        )
    )


def find_stages(module: nn.Module, x: Tensor, name: str = "") -> list[str]:
    """The names of the smallest parts that give the module's output when they run in order.

    A module is opened only if that holds on `x`, bit for bit, so a residual block stays whole.
    """
    inputs = [x]
    children = list(module.named_children())
    try:
        for _, child in children:
            inputs.append(child(inputs[-1].clone()))
        opens = children and torch.equal(inputs[-1].flatten(), module(x.clone()).flatten())
    except Exception:  # children that do not run in a row may raise anything
        opens = False
    if not opens:
        return [name]
    return [
        stage
        for (part, child), given in zip(children, inputs, strict=False)
        for stage in find_stages(child, given, f"{name}.{part}".lstrip("."))
    ]


def has_weights(stage: nn.Module) -> bool:
    """Whether a stage has a layer to calibrate."""
    return any(isinstance(layer, nn.Conv2d | nn.Linear) for layer in stage.modules())
