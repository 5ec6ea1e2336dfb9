"""What a caller says of a folder's backbone, and whether the folder can do that."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clnb.errors import InputError
from clnb.lifelong.headers import BaseInfo, ModelInfo

TEXT_ENCODERS = {
    "english": "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


@dataclass(frozen=True)
class Choices:
    """What a caller said of the backbone, and of where it runs."""

    backbone: Any = None
    device: str | None = None
    precision: str = "auto"

    def allow_onnx(self, info: ModelInfo) -> bool:
        """Whether `encoder.onnx` does what was asked. For texts there is nothing else."""
        if isinstance(info, BaseInfo):
            same = self.backbone in (None, info.backbone)
            on_cpu = (self.device or os.environ.get("CLNB_DEVICE") or "cpu") == "cpu"
            return same and on_cpu and self.precision == "auto"
        if self.device not in (None, "cpu", "auto") or self.precision != "auto":
            raise InputError(
                "A model of texts runs on the CPU: leave the device and precision out."
            )
        name = TEXT_ENCODERS.get(self.backbone, self.backbone or info.backbone)
        if info.backbone not in (name, Path(name).name):
            raise other_backbone(info)
        return True


def other_backbone(info: ModelInfo) -> InputError:
    """The error for a backbone that is not the folder's."""
    return InputError(
        f"The model has the backbone {info.backbone!r}, which all that it learns shares. "
        "Leave --backbone as it was, or start another model folder."
    )
