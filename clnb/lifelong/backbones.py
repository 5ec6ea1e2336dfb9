"""Which network turns a folder's photos or texts into features, and on what it runs.

PyTorch takes seconds to start, so it is imported only where `encoder.onnx` will not do.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clnb.lifelong.choices import TEXT_ENCODERS, Choices
from clnb.lifelong.encoding import Encoder, OnnxEncoder
from clnb.lifelong.folder import Folder
from clnb.lifelong.headers import ModelInfo

QUANTISED = {"facebook/dinov2-small"}
"""The backbones for photos whose accuracy with 8-bit weights has been measured."""


@dataclass
class Prepared:
    """A backbone for learning, and those of its files that the folder does not have yet."""

    info: ModelInfo
    encoder: Encoder
    files: dict[str, bytes] = field(default_factory=dict)


def stored_encoder(folder: Folder, choices: Choices) -> OnnxEncoder | None:
    """The folder's `encoder.onnx`, if it has one and that does what was asked."""
    info = folder.info()
    if info.encoder and choices.allow_onnx(info):
        return OnnxEncoder(info, OnnxEncoder.stored_files(folder, info))
    return None


def prepared(
    folder: Folder, noun: str, choices: Choices, weights: Path | None = None, **settings: Any
) -> Prepared:
    """The backbone that a classifier learns with. Its ONNX file is made if need be."""
    # Given weights and settings must be checked against the base.
    checked = folder.description.exists() and not (weights or settings)
    if checked and (encoder := stored_encoder(folder, choices)):
        return Prepared(encoder.info, encoder)
    from clnb.lifelong.base import Base
    from clnb.lifelong.converting import photo_encoder, text_encoder

    if noun == "text":
        name = str(choices.backbone or "english")
        text, files = text_encoder(TEXT_ENCODERS.get(name, name))
        choices.allow_onnx(text)
        return Prepared(text, OnnxEncoder(text, files), files)
    base = Base.of(folder, choices.backbone, weights, settings)
    choices = replace(choices, backbone=None)  # `base` is the one that was named
    if base.info.encoder and (encoder := stored_encoder(folder, choices)):
        return Prepared(base.info, encoder)
    if base.info.backbone in QUANTISED and choices.allow_onnx(base.info):
        info, files = photo_encoder(base)
        return Prepared(info, OnnxEncoder(info, files), base.files | files)
    return Prepared(base.info, base.encoder(choices), base.files)
