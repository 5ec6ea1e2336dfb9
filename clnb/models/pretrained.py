"""Pretrained networks: the default, any of timm's by name, or the user's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.extras import require
from clnb.imports import import_object
from clnb.models.own import own_module

Backbone = str | nn.Module | Callable[[], nn.Module]
DEFAULT = "facebook/dinov2-small"
OWN = "own"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_DINOV2_NAMES = {
    "embeddings.cls_token": "cls_token",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.attention.query": "attn.qkv",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.gamma",
    "layer_scale2.lambda1": "ls2.gamma",
    "layernorm": "norm",
}


class Pretrained(NamedTuple):
    """A network, and the input that it expects."""

    network: nn.Module
    size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


def name_of(backbone: Backbone) -> str:
    """What a model folder calls a backbone. It never holds a path to code."""
    if not isinstance(backbone, str) or ":" in backbone.removeprefix("hf-hub:"):
        return OWN
    return backbone.removeprefix("hf-hub:").removeprefix("timm/")


def pretrained(backbone: Backbone, weights: Path | None, size: int | None) -> Pretrained:
    """A backbone with its weights, which are downloaded unless a file is given."""
    name = name_of(backbone)
    state = read_weights(weights) if weights else None
    if name == OWN:
        network = own_network(backbone)
        if state is not None:
            load_weights(network, state, weights)
        return Pretrained(network, size or 224)
    if name == DEFAULT:
        return _dinov2(state, weights, size or 140)
    config = timm_config(name)
    size = size or config.input_size[-1]
    # With `custom_load`, timm before 1.0.31 would read the file as the publisher's .npz.
    overlay = {"file": str(weights), "custom_load": False}
    source = {"pretrained_cfg_overlay": overlay} if weights else {}
    try:
        network = timm_network(name, size, pretrained=True, **source)
    except Exception as error:  # the hub's client and timm raise many kinds
        if weights:
            raise InputError(f"{weights} does not fit {name}: {brief(error)}") from error
        raise _not_downloaded(config.hf_hub_id or name, error) from error
    return Pretrained(network, size, config.mean, config.std)


def own_network(backbone: Any) -> nn.Module:
    """A copy of a module, or what a function (or `file.py:function`) makes."""
    make = import_object(backbone) if isinstance(backbone, str) else backbone
    return own_module(make).cpu().float()


def timm_network(name: str, size: int, **options: Any) -> Any:
    """One of timm's networks without its classifier. It is untrained unless `options` say so."""
    if name == DEFAULT:
        if size % 14:
            raise InputError(f"Bad setting size={size}: {DEFAULT} needs a multiple of 14.")
        name, options = "vit_small_patch14_dinov2", {"weight_init": "skip"}
    if timm_config(name).fixed_input_size:
        options["img_size"] = size
    return require("timm", "photos").create_model(name, num_classes=0, **options)


def timm_config(name: str) -> Any:
    """What timm knows of a name: its input, and where its weights are."""
    timm = require("timm", "photos")
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # an unknown tag
        config = None
    if config is None:
        alike = timm.list_models(f"*{name.partition('.')[0][:8]}*", pretrained=True)[:5]
        raise InputError(
            f"Unknown backbone {name!r}. Give {DEFAULT}, file.py:function, or a name of timm's "
            f"such as {', '.join(alike or ['resnet18.a1_in1k'])}."
        )
    return config


def _dinov2(state: dict[str, Tensor] | None, weights: Path | None, size: int) -> Pretrained:
    """The authors' weights (Oquab et al., 2023) under the names of timm's transformer."""
    network = timm_network(DEFAULT, size)
    if state is None:
        download = require("huggingface_hub", "photos").hf_hub_download
        try:
            weights = Path(download(DEFAULT, "model.safetensors"))
        except Exception as error:  # the hub's client raises many kinds
            raise _not_downloaded(DEFAULT, error) from error
        state = read_weights(weights)
    renamed = {}
    for name, value in state.items():
        if ".query." in name:
            value = torch.cat([state[name.replace("query", n)] for n in ("query", "key", "value")])
        for theirs, ours in _DINOV2_NAMES.items():
            name = name.replace(theirs, ours)
        if name == "pos_embed":
            resample = require("timm.layers", "photos").resample_abs_pos_embed
            value = resample(value, network.patch_embed.grid_size, antialias=True)
        renamed[name] = value
    load_weights(network, renamed, weights)
    return Pretrained(network, size)


def read_weights(path: Path) -> dict[str, Tensor]:
    """A safetensors file. Other kinds are pickles, which can run code."""
    if path.suffix != ".safetensors":
        raise InputError(
            f"{path} is not a .safetensors file. Write one with "
            "safetensors.torch.save_model(network, 'weights.safetensors')."
        )
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def load_weights(network: nn.Module, state: dict[str, Tensor], source: Path | None) -> None:
    """Fill every tensor of a network. Spare ones, such as an old classifier's, are left out."""
    try:
        missing = network.load_state_dict(state, strict=False).missing_keys
    except RuntimeError as error:
        raise InputError(f"{source} does not fit the backbone: {brief(error)}") from None
    if missing:
        raise InputError(f"{source} does not fit the backbone: it lacks {', '.join(missing[:3])}.")


def _not_downloaded(repository: str, error: Exception) -> InputError:
    return InputError(
        f"Cannot download {repository}, and it is not in the cache ({type(error).__name__}). "
        f"Connect once, or fetch model.safetensors from https://huggingface.co/{repository} "
        "on another machine and pass it as --weights, or in a run as backbone_weights=FILE."
    )


def brief(error: Exception) -> str:
    """The start of another library's message, on one line."""
    return " ".join(str(error).split())[:300]
