"""Making a backbone from its name, or from the user's own function."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import nn

from clnb.errors import InputError, unknown
from clnb.imports import import_object
from clnb.models.backbone import Backbone, Normalise
from clnb.models.norm import adopt_batch_norms
from clnb.models.resnet import Stem, resnet
from clnb.models.small import lenet, mlp

RESNETS = {
    "resnet18_slim": ((20, 40, 80, 160), 2),
    "resnet18": ((64, 128, 256, 512), 2),
    "resnet32": ((16, 32, 64), 5),
}
BACKBONES = ("mlp", "lenet", "lenet_bn", *RESNETS)


def make_backbone(
    backbone: str | Callable[..., nn.Module],
    shape: tuple[int, int, int],
    stem: Stem = "plain",
    block_relu: bool = True,
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
) -> Backbone:
    """A backbone for images of `shape`, which it standardises if `mean` and `std` are given.

    `backbone` is a name, a module to copy, a function that makes a module, or such a function's
    path (`file.py:make`). The module returns `[B, C]` or `[B, C, H, W]`.
    """
    if not isinstance(backbone, str):
        made = _own(backbone, shape)
    elif ":" in backbone:
        made = _own(import_object(backbone), shape)
    elif backbone == "mlp":
        made = mlp(shape)
    elif backbone in ("lenet", "lenet_bn"):
        made = lenet(shape, batch_norm=backbone == "lenet_bn")
    elif backbone in RESNETS:
        made = resnet(shape[0], *RESNETS[backbone], stem, block_relu)
    else:
        raise unknown("backbone", backbone, BACKBONES)
    if mean:
        made.normalise = Normalise(mean, std)
    return made


def own_module(make: Callable[..., nn.Module]) -> nn.Module:
    """A copy of the user's module, or of what their function makes, so that theirs never trains."""
    try:
        module = deepcopy(make if isinstance(make, nn.Module) else make())
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"Cannot make the backbone: {type(error).__name__}: {error}") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"A backbone is a torch.nn.Module, and this is a {type(module).__name__}.")
    return module


def _own(make: Callable[..., nn.Module], shape: tuple[int, int, int]) -> Backbone:
    module = own_module(make)
    try:
        with torch.no_grad():
            features = module.cpu().eval()(torch.zeros(2, *shape))
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The backbone fails on images of shape {list(shape)}: {error}") from error
    if not isinstance(features, torch.Tensor) or features.ndim not in (2, 4):
        got = (
            list(features.shape) if isinstance(features, torch.Tensor) else type(features).__name__
        )
        raise InputError(
            f"A backbone must return [B, C] or [B, C, H, W], and this one gives {got}."
        )
    adopt_batch_norms(module)
    return Backbone([module.train()], [features.shape[1]], activation=nn.Identity())
