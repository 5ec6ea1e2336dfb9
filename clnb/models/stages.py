"""A network as stages in a row, so that its early part can run once and be shared by all tasks."""

import sys
from collections import OrderedDict
from copy import copy
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from clnb.errors import InputError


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
    timm = sys.modules.get("timm.models")  # no network is timm's unless that was imported
    if not (timm and type(network) is timm.VisionTransformer and network.global_pool == "token"):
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


class Split(NamedTuple):
    """The names of a network's parts, in the order in which they run."""

    trunk: list[str]
    blocks: list[list[str]]
    """Each is one part with weights, and the parts without any up to the next block."""
    tail: list[str]
    """What follows the last block, such as the pooling."""


def split(row: nn.Module, x: Tensor, blocks: int | None = None) -> Split:
    """Cut a network that takes `x` before its last `blocks` blocks, or before all but its first.

    `row` comes from `in_a_row`. If it has no more than that many blocks, the trunk has no weights.
    """
    names = find_stages(row, x)
    starts = [place for place, name in enumerate(names) if has_weights(row.get_submodule(name))]
    if not starts:
        raise InputError("The backbone has no Conv2d or Linear layer.")
    cuts = [*(starts[-blocks:] if blocks else starts[1:]), starts[-1] + 1]
    opened = [names[first:last] for first, last in pairwise(cuts)]
    return Split(names[: cuts[0]], opened, names[cuts[-1] :])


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
