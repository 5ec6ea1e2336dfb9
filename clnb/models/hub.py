"""A vision model of Hugging Face's `transformers`, by its name."""

import inspect
import re
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from clnb.errors import InputError
from clnb.extras import require
from clnb.models.backbone import pool
from clnb.models.pretrained import DEFAULT, Pretrained, brief, name_of


def on_hub(backbone: str) -> bool:
    """Whether a name is `owner/model`, and not one that timm builds."""
    return name_of(backbone) != DEFAULT and bool(re.fullmatch(r"[\w-]+/[\w.-]+", name_of(backbone)))


class Features(nn.Module):
    """The model's pooled output, or else its class token or the mean of its maps."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters

    def forward(self, x: Tensor) -> Tensor:
        options = {"interpolate_pos_encoding": True} if self.any_size else {}
        output = self.model(pixel_values=x, **options)
        if output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        last = output.last_hidden_state
        return last[:, 0] if last.ndim == 3 else pool(last)


def from_hub(backbone: str, weights: Path | None, size: int | None) -> Pretrained:
    """Its safetensors weights, and the input that it expects. None of its code is run."""
    name, transformers = name_of(backbone), require("transformers", "hub")
    if weights or Path(name).exists():
        raise InputError(
            f"{name} comes from Hugging Face or its cache (HF_HOME). For files of your own, load "
            "them in a function and give backbone=file.py:function."
        )
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        whole, loaded = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load {name} as a vision model: {brief(error)}") from error
    untrained = sorted(loaded["missing_keys"])
    if lacking := [key for key in untrained if not key.startswith("pooler.")]:
        raise InputError(f"{name} has no weights for {', '.join(lacking[:3])}.")
    model = getattr(whole, "vision_model", whole).float()
    if untrained:  # a classifier's file has no pooler
        model.pooler = None
    sides = dict(getattr(processor, "crop_size", None) or processor.size)
    size = size or sides.get("height") or sides["shortest_edge"]
    if not getattr(processor, "do_normalize", False):
        return Pretrained(Features(model), size, (0.0,) * 3, (1.0,) * 3)
    return Pretrained(Features(model), size, processor.image_mean, processor.image_std)
