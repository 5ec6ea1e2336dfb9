"""The frozen network that all of a folder's tasks share."""

import hashlib
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from clnb.errors import InputError
from clnb.experiment.storage import serialise_state
from clnb.lifelong.settings import Settings, Side
from clnb.models import pretrained
from clnb.models.backbone import Pool
from clnb.models.pretrained import Backbone
from clnb.models.stages import find_stages, has_weights, in_a_row

FORMAT = 1


class BaseInfo(BaseModel, frozen=True):
    """The contents of `model.json`."""

    format: int = FORMAT
    backbone: str
    size: Side
    depth: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    early: list[str]
    """The stages that no task changes."""
    late: list[str]
    """The stages that a task may calibrate."""
    sha256: str
    """Of `base.safetensors`."""
    check: list[float]
    """The first features of a test pattern, to notice a network whose code has changed."""

    @property
    def identity(self) -> str:
        """What two bases share if a task of one works on the other."""
        facts = (self.sha256, self.size, self.mean, self.std, self.late)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def _pattern(size: int) -> Tensor:
    return (torch.arange(3 * size * size) * 7919 % 256).float().view(1, 3, size, size)


class Base(nn.Module):
    """`late(start(pixels))` gives the features of `[B, 3, size, size]` pixels from 0 to 255."""

    mean: Tensor
    std: Tensor
    weights: bytes | None = None
    """The contents of `base.safetensors`, for a base that is not stored yet."""

    def __init__(self, network: nn.Module, info: BaseInfo) -> None:
        super().__init__()
        self.info = info
        self.register_buffer("mean", 255 * torch.tensor(info.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(info.std).view(3, 1, 1))
        stage = in_a_row(network).get_submodule
        self.early = nn.Sequential(*map(stage, info.early))
        self.late = nn.Sequential(*map(stage, info.late), Pool())
        self.eval().requires_grad_(False)

    def start(self, pixels: Tensor) -> Tensor:
        """The part that is the same for every task."""
        return self.early((pixels - self.mean) / self.std)

    def _check_features(self) -> Tensor:
        return self.late(self.start(_pattern(self.info.size)))[0, :16]

    @classmethod
    def new(cls, backbone: Backbone, weights: Path | None, settings: Settings) -> Self:
        """A base from a pretrained backbone."""
        network, size, mean, std = pretrained.pretrained(backbone, weights, settings.size)
        row = in_a_row(network.eval().requires_grad_(False))
        probe = _pattern(size) / 64 - 2
        _check_output(row, probe)
        stages = find_stages(row, probe)
        weighted = [i for i, name in enumerate(stages) if has_weights(row.get_submodule(name))]
        if not weighted:
            raise InputError("The backbone has no Conv2d or Linear layer.")
        cut = weighted[-settings.depth :][0]
        contents = serialise_state(network.state_dict())
        facts: dict[str, Any] = {
            "backbone": pretrained.name_of(backbone),
            "size": size,
            "depth": settings.depth,
            "mean": settings.mean or mean,
            "std": settings.std or std,
            "early": stages[:cut],
            "late": stages[cut:],
            "sha256": hashlib.sha256(contents).hexdigest(),
        }
        check = cls(network, BaseInfo(**facts, check=[]))._check_features().tolist()
        base = cls(network, BaseInfo(**facts, check=check))
        base.weights = contents
        return base

    @classmethod
    def stored(cls, info: BaseInfo, weights: Path, backbone: Backbone | None) -> Self:
        """A folder's base. Nothing is downloaded, and only code that the caller names is run."""
        if backbone is not None and pretrained.name_of(backbone) != info.backbone:
            raise InputError(
                f"{weights.parent} has the backbone {info.backbone!r}, which all its tasks share. "
                "Leave --backbone as it was, or start another model folder."
            )
        if info.backbone != pretrained.OWN:
            network = pretrained.timm_network(info.backbone, info.size)
        elif backbone is None:
            raise InputError(
                f"{weights.parent} uses your own network, and a model folder holds no code. "
                "Pass it again: --backbone file.py:function, or backbone= in Python."
            )
        else:
            network = pretrained.own_network(backbone)
        with weights.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != info.sha256:
                raise InputError(f"{weights} is damaged or was replaced. Restore it from a copy.")
        pretrained.load_weights(network, pretrained.read_weights(weights), weights)
        expected = torch.tensor(info.check)
        try:
            base = cls(network, info)
            same = (base._check_features() - expected).norm() <= 0.01 * expected.norm()
        except Exception:  # changed code may raise anything
            same = False
        if not same:
            raise InputError(
                f"The backbone no longer computes what it did when {weights.parent} was made. "
                "Use the code, or the version of timm, that made it."
            )
        return base


def _check_output(network: nn.Module, x: Tensor) -> None:
    try:
        output = network(x.clone())
    except Exception as error:  # the user's code may raise anything
        raise InputError(
            f"The backbone fails on an input of {list(x.shape)} (see the setting size): {error}"
        ) from error
    if not isinstance(output, Tensor) or output.ndim not in (2, 4):
        got = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"The backbone gives {got}, where [B, C] or [B, C, H, W] is needed.")
    if not output.isfinite().all():
        raise InputError("The backbone gives numbers that are not finite. Check its weights.")
