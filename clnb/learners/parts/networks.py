"""The backbone that a learner's settings describe, and the cache of a frozen pretrained one."""

from dataclasses import replace
from typing import Any

from torch import nn

from clnb.data import Augmentation, Protocol, Samples, to_float
from clnb.errors import InputError
from clnb.models import Backbone, Calibrated, calibrate, evaluating, make_backbone
from clnb.models.backbone import Resize
from clnb.models.backbones import is_pretrained
from clnb.models.low_rank import correct
from clnb.models.own import keep_frozen
from clnb.models.pretrained_backbone import PretrainedBackbone


def as_settings_say(learner: Any) -> Backbone:
    """A new backbone."""
    protocol, shape = learner.protocol, learner.protocol.shape
    weights, size = learner.backbone_weights, learner.image_size
    frozen, open_blocks = learner.frozen, learner.open_blocks
    if is_pretrained(learner.backbone):
        if shape[0] not in (1, 3) or shape[1] == 1 or (protocol.form and not protocol.form.unit):
            raise InputError(
                f"{learner.backbone} takes grey or colour images, as bytes or from 0 to 1, and "
                f"standardises them itself. These are {list(shape)}, {protocol.form}."
            )
        return PretrainedBackbone(learner.backbone, weights, size, bool(frozen), open_blocks)
    if size and len(shape) != 3:
        raise InputError(f"image_size is for images, and these samples are {list(shape)}.")
    integers = bool(protocol.form and protocol.form.type == "integers")
    options = learner.stem, learner.block_relu, protocol.mean, protocol.std, integers
    backbone = make_backbone(learner.backbone, (shape[0], size, size) if size else shape, *options)
    if size:
        backbone.normalise = nn.Sequential(Resize(size), backbone.normalise)
    if frozen:
        keep_frozen(backbone.requires_grad_(False))
    return backbone


def uses_cache(learner: Any) -> bool:
    """Whether the backbone is pretrained, and frozen in whole or in part."""
    return bool(learner.frozen or learner.open_blocks) and is_pretrained(learner.backbone)


def as_cache_needs(learner: Any) -> Protocol:
    """The learner's protocol. An augmented image would never be found in the cache."""
    plain = replace(learner.protocol, augmentation=Augmentation())
    return plain if uses_cache(learner) else learner.protocol


def fill_cache(learner: nn.Module, samples: Samples) -> int | None:
    """Cache the samples' frozen features. Returns how many were new, or `None` with no cache."""
    backbones = [m for m in learner.modules() if isinstance(m, PretrainedBackbone) and m.kept()]
    if not (backbones and "runtime" in vars(learner)):
        return None
    fullest, runtime = max(backbones, key=lambda b: len(b.kept())), vars(learner)["runtime"]
    with evaluating(fullest.to(runtime.device)), runtime.autocast(), runtime.uncompiled():
        return fullest.remember(to_float(raw) for raw, _ in samples.in_order(256))


def with_corrections(backbone: Backbone, rank: int) -> Calibrated:
    """A frozen backbone with low-rank corrections of its open layers, which start at zero."""
    options: dict[str, Any] = {"spatial": False, "channel": False, "norm": "frozen", "dense": True}
    return correct(calibrate(backbone, **options, train_base=False), rank, dense=True)
