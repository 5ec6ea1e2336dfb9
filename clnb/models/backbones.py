"""Making a backbone from its name, or from the user's own function."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import nn

from clnb.errors import InputError, unknown
from clnb.imports import import_object
from clnb.models.backbone import Backbone, Normalise
from clnb.models.hub import on_hub
from clnb.models.own import own_backbone
from clnb.models.patches import patch_net
from clnb.models.pretrained import DEFAULT, OWN, name_of, timm_config
from clnb.models.resnet import Stem, resnet
from clnb.models.small import identity, lenet, mlp

RESNETS = {
    "resnet18_slim": ((20, 40, 80, 160), 2),
    "resnet18": ((64, 128, 256, 512), 2),
    "resnet32": ((16, 32, 64), 5),
}
MLPS = {"mlp": 256, "mlp400": 400}
PATCH_NETS: dict[str, tuple[Any, ...]] = {  # the arguments of `patch_net`
    "patches": (128, 3),
    "patches_wide": (512, 3),
    "patch_net": (64, 8, (128,)),
    "patch_net_wide": (128, 16, (256, 512), 2),
}
BACKBONES = (*MLPS, "lenet", "lenet_bn", *RESNETS, *PATCH_NETS, "identity")


def is_pretrained(backbone: object) -> bool:
    """Whether a backbone is named as the photo commands name theirs."""
    return isinstance(backbone, str) and backbone not in BACKBONES and name_of(backbone) != OWN


def family(backbone: object) -> object:
    """What a backbone's defaults are listed under."""
    return "pretrained" if is_pretrained(backbone) else backbone


def check_name(backbone: object) -> None:
    """Refuse a name that no backbone has. Nothing is downloaded."""
    if is_pretrained(backbone) and (name := name_of(str(backbone))) != DEFAULT and not on_hub(name):
        try:
            timm_config(name)
        except InputError:
            if set(str(backbone)) & set("./"):
                raise
            raise unknown("backbone", backbone, [*BACKBONES, DEFAULT]) from None


def make_backbone(
    backbone: str | Callable[..., nn.Module],
    shape: Sequence[int],
    stem: Stem = "plain",
    block_relu: bool = True,
    mean: Sequence[float] = (),
    std: Sequence[float] = (),
    integers: bool = False,
) -> Backbone:
    """A backbone for images of `shape`, which it standardises if `mean` and `std` are given.

    `backbone` is a name, a module to copy, a function that makes a module, or such a function's
    path (`file.py:make`). The module returns `[B, C]` or `[B, C, H, W]`, and may take `integers`.
    """
    if not isinstance(backbone, str):
        made = own_backbone(backbone, shape, integers)
    elif ":" in backbone:
        made = own_backbone(import_object(backbone), shape, integers)
    elif backbone in MLPS:
        made = mlp(shape, MLPS[backbone])
    elif backbone in ("lenet", "lenet_bn"):
        made = lenet(shape, batch_norm=backbone == "lenet_bn")
    elif backbone == "identity":
        made = identity(shape)
    elif backbone in RESNETS:
        made = resnet(shape[0], *RESNETS[backbone], stem, block_relu)
    elif backbone in PATCH_NETS:
        made = patch_net(shape, *PATCH_NETS[backbone])
    else:
        raise unknown("backbone", backbone, BACKBONES)
    if mean:
        made.normalise = Normalise(mean, std)
    return made
