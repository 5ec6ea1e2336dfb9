"""The door for a user's own network: it is copied, tried, and then treated as they made it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from clnb.errors import InputError
from clnb.models.backbone import Backbone
from clnb.models.norm import adopt_batch_norms

HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
ROWS = 3  # of a trial batch


def own_module(make: Callable[..., nn.Module]) -> nn.Module:
    """A copy of the user's module, or of what their function makes, so that theirs never trains."""
    try:
        module = make if isinstance(make, nn.Module) else make()
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"Cannot make the backbone: {type(error).__name__}: {error}") from error
    if not isinstance(module, nn.Module):
        raise InputError(f"A backbone must be a torch module, not a {type(module).__name__}.")
    try:
        return deepcopy(module)
    except Exception as error:  # as it does on a layer under the older weight_norm
        if module is make:
            raise InputError(
                f"Cannot copy the backbone: pass a function that makes it. {error}"
            ) from error
        return module


def own_backbone(
    make: Callable[..., nn.Module], shape: Sequence[int], integers: bool = False
) -> Backbone:
    """The user's network as a backbone for samples of `shape`, unless it would be misread."""
    module = own_module(make).cpu()
    _refuse_hidden_weights(module)
    keep_frozen(module)
    x = torch.rand(ROWS, *shape, generator=torch.Generator().manual_seed(0))
    x = x.round().long() if integers else x
    width = _check_output(module.eval(), x)
    adopt_batch_norms(module)
    if not _takes_channels_last(module, x):
        for layer in module.modules():
            vars(layer)["_keeps_layout"] = True
    for layer in module.modules():
        vars(layer)["_constants"] = {n: checksum(v) for n, v in _plain_tensors(layer)}
    backbone = Backbone([module.train()], [width], activation=nn.Identity())
    backbone.integers = integers
    return backbone


def keep_frozen(module: nn.Module, but: nn.Module | None = None) -> None:
    """Note what the user froze, so that it stays so in every copy and under every method.

    A norm whose weights are frozen keeps its statistics too. A layer that they put in evaluation
    mode, in a network that is otherwise training, stays in it.
    """
    for layer in module.modules():
        weights = dict(layer.named_parameters(recurse=False))
        if layer is not but and (frozen := [n for n, w in weights.items() if not w.requires_grad]):
            vars(layer)["_frozen"] = frozen
        deciding = list(weights.values() or module.parameters())
        still = bool(deciding) and not any(weight.requires_grad for weight in deciding)
        if (isinstance(layer, _NormBase) and still) or (module.training and not layer.training):
            layer.register_forward_pre_hook(_stay_in_evaluation)


def frozen_by_user(module: nn.Module) -> list[nn.Parameter]:
    """The weights that `keep_frozen` noted."""
    return [getattr(m, name) for m in module.modules() for name in vars(m).get("_frozen", ())]


def checksum(value: Tensor | np.ndarray) -> int:
    """A number that changes when a tensor does."""
    return zlib.crc32(torch.as_tensor(value).detach().cpu().double().numpy().tobytes())


def _stay_in_evaluation(layer: nn.Module, inputs: object) -> None:
    layer.training = False


def _plain_tensors(layer: nn.Module) -> Iterator[tuple[str, Any]]:
    return ((n, v) for n, v in vars(layer).items() if isinstance(v, Tensor))


def _refuse_hidden_weights(module: nn.Module) -> None:
    known = {id(weight) for weight in module.parameters()}

    def learns(value: Any) -> bool:
        if isinstance(value, dict | list | tuple):
            return any(map(learns, value.values() if isinstance(value, dict) else value))
        if isinstance(value, nn.Module):
            return any(map(learns, value.parameters()))
        return (
            isinstance(value, Tensor)
            and value.requires_grad
            and value.is_leaf
            and id(value) not in known
        )

    for path, layer in module.named_modules():
        for name, value in vars(layer).items():
            if learns(value):
                raise InputError(
                    f"The backbone's {f'{path}.{name}'.lstrip('.')} holds weights that would be "
                    "neither trained nor saved. Use nn.Parameter, nn.ModuleList or nn.ModuleDict."
                )


@torch.no_grad()
def _check_output(module: nn.Module, x: Tensor) -> int:
    """The number of features."""
    try:
        features, changed = module(x.clone()), module(torch.cat([1 - x[:1], x[1:]]))
    except Exception as error:  # the user's code may raise anything
        shape = list(x.shape[1:])
        raise InputError(f"The backbone fails on images of shape {shape}: {error}") from error
    is_tensor = isinstance(features, Tensor)
    got = list(features.shape) if is_tensor else type(features).__name__
    wanted = (
        f"A backbone must return [B, C] or [B, C, H, W], and for B = {ROWS} this one gives {got}"
    )
    if not is_tensor or features.ndim not in (2, 4) or len(features) != ROWS:
        raise InputError(f"{wanted}.")
    if not features.is_floating_point():
        raise InputError(f"{wanted} of {features.dtype}, which has no gradient.")
    if features.ndim == 4:
        _, channels, height, width = features.shape
        square = x.ndim < 4 or x.shape[-1] == x.shape[-2]
        if (channels == 1 and height * width > 1) or (square and channels == height != width):
            raise InputError(
                f"{wanted}, which would be averaged down to {channels} features. Move the "
                "channels to the second axis, or flatten it."
            )
    batchwise = any(
        isinstance(m, _BatchNorm) and not m.track_running_stats for m in module.modules()
    )
    repeats = torch.allclose(features, module(x.clone()), equal_nan=True)
    if (
        repeats
        and not batchwise
        and not torch.allclose(features[1:], changed[1:], 1e-3, 1e-5, True)
    ):
        raise InputError(
            "The backbone's features for one sample depend on the others in its batch. "
            "A recurrent or attention layer needs batch_first=True."
        )
    return features.shape[1]


@torch.no_grad()
def _takes_channels_last(module: nn.Module, x: Tensor) -> bool:
    """A network that calls `view` on its maps works only in PyTorch's usual memory format."""
    convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    kernels = [layer.weight.data for layer in convolutions]
    try:
        for layer in convolutions:
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)
        module(x.clone())
    except RuntimeError:
        return False
    finally:
        for layer, kernel in zip(convolutions, kernels, strict=True):
            layer.weight.data = kernel
    return True
