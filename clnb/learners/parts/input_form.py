"""Fitting a benchmark's samples and a learner's network to each other, before any training."""

from dataclasses import replace
from itertools import dropwhile
from typing import Any

import torch
from torch import nn

from clnb.data import Protocol
from clnb.errors import InputError
from clnb.models import BACKBONES, make_backbone
from clnb.models.backbones import is_pretrained
from clnb.runtime import Runtime


def as_network_takes(protocol: Protocol, backbone: Any) -> Protocol:
    """The protocol with the shape and the type in which `backbone` takes a sample.

    A user's network gets samples as they came, unless it only works on them as images or floats.
    """
    form, shapes = protocol.form, [protocol.shape, protocol.image_shape]
    floats = replace(form, type="floats") if form and form.type == "integers" else form
    if backbone in BACKBONES and form and not protocol.mean:
        protocol = replace(protocol, mean=form.mean, std=form.std)
    if backbone in BACKBONES or is_pretrained(backbone):
        return replace(protocol, shape=protocol.image_shape, form=floats)
    if len(protocol.shape) == 3 and protocol.shape[0] == 1 and form and form.type != "bytes":
        shapes.append(protocol.shape[1:])  # a series that looked like a grey image
    ways = [(shape, f) for shape in dict.fromkeys(shapes) for f in dict.fromkeys([form, floats])]
    errors = []
    for shape, way in ways if len(ways) > 1 else ():
        try:
            with torch.random.fork_rng([]):
                make_backbone(backbone, shape, integers=way != floats)
            return replace(protocol, shape=shape, form=way)
        except InputError as error:
            errors.append(error)
    if errors:
        raise next((error for error in errors if "fails on" not in str(error)), errors[0])
    return protocol


def refuse_strides_on_one_pixel(backbone: nn.Module, runtime: Runtime) -> None:
    """In half precision on the CPU, PyTorch's gradient for such a convolution is wrong."""
    if runtime.precision == "float32" or runtime.device != "cpu":
        return

    def frozen(layer: nn.Module) -> bool:
        return not any(weight.requires_grad for weight in layer.parameters(recurse=False))

    for layer in dropwhile(frozen, backbone.modules()):  # no gradient reaches those before
        if isinstance(layer, nn.Conv2d) and max(layer.stride) > 1 and not layer._forward_pre_hooks:
            layer.register_forward_pre_hook(_refuse_one_pixel)


def _refuse_one_pixel(layer: nn.Module, inputs: Any) -> None:
    one_pixel = min(inputs[0].shape[2:]) == 1
    if one_pixel and torch.is_grad_enabled() and torch.is_autocast_enabled("cpu"):
        raise InputError(
            "These samples shrink to one pixel before a strided convolution, and in half precision "
            "PyTorch's gradient for that is wrong. Use precision=float32, or larger images."
        )
