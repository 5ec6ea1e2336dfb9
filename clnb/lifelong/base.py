"""The frozen network that all of a folder's tasks share."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn

from clnb.allocator import reuse_freed_memory
from clnb.errors import InputError
from clnb.experiment.storage import serialise_state
from clnb.lifelong import photos
from clnb.lifelong.choices import Choices, other_backbone
from clnb.lifelong.encoding import Encoder, Read, in_parallel, unit
from clnb.lifelong.folder import WEIGHTS, Folder
from clnb.lifelong.headers import BaseInfo
from clnb.lifelong.photos import Skipped
from clnb.lifelong.settings import BASE_SETTINGS, Settings
from clnb.models import pretrained
from clnb.models.backbone import Pool
from clnb.models.pretrained import Backbone
from clnb.models.stages import in_a_row, split
from clnb.runtime import Runtime

BATCH = 16


def _pattern(size: int) -> Tensor:
    return (torch.arange(3 * size * size) * 7919 % 256).float().view(1, 3, size, size)


class Base(nn.Module):
    """Gives the features of `[B, 3, size, size]` pixels from 0 to 255."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, info: BaseInfo) -> None:
        super().__init__()
        self.info = info
        self.files: dict[str, bytes] = {}
        """Those that a folder needs for this base, if it is not stored yet."""
        self.register_buffer("mean", 255 * torch.tensor(info.mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(info.std).view(3, 1, 1))
        stage = in_a_row(network).get_submodule
        self.early = nn.Sequential(*map(stage, info.early))
        self.late = nn.Sequential(*map(stage, info.late), Pool())
        self.eval().requires_grad_(False)

    def stages(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The output of the part that is the same for every task, and the features."""
        started = self.early((pixels - self.mean) / self.std)
        return started, self.late(started.clone()).float()  # a stage may work in place

    def forward(self, pixels: Tensor) -> Tensor:
        return self.stages(pixels)[1]

    def _check_features(self) -> Tensor:
        return self(_pattern(self.info.size))[0, :16]

    def runtime(self, choices: Choices) -> Runtime:
        """How batches are computed. A network of the user's own may not bear half precision."""
        runtime = Runtime.choose(choices.device, precision=choices.precision)
        own = self.info.backbone == pretrained.OWN and choices.precision == "auto"
        return replace(runtime, precision="float32") if own else runtime

    def encoder(self, choices: Choices) -> Encoder:
        """Features alone, in batches."""
        return partial(self.run, lambda pixels: [self(pixels)], runtime=self.runtime(choices))

    def run(
        self,
        work: Callable[[Tensor], Sequence[Tensor]],
        found: Sequence[Any],
        runtime: Runtime | None,
    ) -> Iterator[Read | Skipped]:
        """Each photo's rows of what `work` makes of a batch of pixels: the features, and more.

        With no `runtime` each photo runs alone, as the size of a batch changes how sums are
        rounded. So does the number of threads, which is why each batch gets exactly one.
        """
        step, device = (BATCH, runtime.device) if runtime else (1, "cpu")

        @torch.no_grad()
        def one_batch(batch: Sequence[photos.Photo]) -> list[Any]:
            read = [photos.read(photo, self.info, quick=bool(runtime)) for photo in batch]
            if not (good := [pixels for pixels in read if not isinstance(pixels, Skipped)]):
                return read
            with (runtime or Runtime()).autocast():
                results = work(torch.from_numpy(np.stack(good)).to(device))
            rows = zip(*(result.float().cpu().numpy() for result in results), strict=True)
            return [p if isinstance(p, Skipped) else _read(p, *next(rows)) for p in read]

        photos.readable_formats()
        reuse_freed_memory()
        (work if isinstance(work, nn.Module) else self).to(device)
        threads = torch.get_num_threads()
        batches = (found[start : start + step] for start in range(0, len(found), step))
        try:
            for outcomes in in_parallel(one_batch, batches, threads, _one_thread):
                yield from outcomes
        finally:
            torch.set_num_threads(threads)

    @classmethod
    def of(
        cls, folder: Folder, backbone: Backbone | None, weights: Path | None, given: dict[str, Any]
    ) -> Self:
        """The folder's base, if it is as the caller says, or a new one for a new folder."""
        if not folder.description.exists():
            return cls.new(
                pretrained.DEFAULT if backbone is None else backbone, weights, Settings(**given)
            )
        info = folder.info()
        fixed = {name: getattr(info, name) for name in BASE_SETTINGS}
        for name, value in fixed.items():
            if given.get(name) not in (None, value):
                raise InputError(
                    f"{folder.path} has {name}={value}, which its first photos fixed. "
                    "Leave the setting out, or start another model folder."
                )
        base = cls.stored(folder, backbone)
        if weights:
            again = cls.new(
                info.backbone if backbone is None else backbone, weights, Settings(**fixed)
            )
            if again.info.sha256 != base.info.sha256:
                raise InputError(
                    f"{folder.path} has other weights than {weights}, and its tasks share them. "
                    "Leave --weights out, or start another model folder."
                )
        return base

    @classmethod
    def new(cls, backbone: Backbone, weights: Path | None, settings: Settings) -> Self:
        """A base from a pretrained backbone."""
        network, size, mean, std = pretrained.pretrained(backbone, weights, settings.size)
        row = in_a_row(network.eval().requires_grad_(False))
        probe = _pattern(size) / 64 - 2
        _check_output(row, probe)
        parts = split(row, probe, settings.depth)
        contents = serialise_state(network.state_dict())
        facts: dict[str, Any] = {
            "backbone": pretrained.name_of(backbone),
            "size": size,
            "enlarging": "bicubic",
            "depth": settings.depth,
            "mean": settings.mean or mean,
            "std": settings.std or std,
            "early": parts.trunk,
            "late": [name for block in parts.blocks for name in block] + parts.tail,
            "sha256": hashlib.sha256(contents).hexdigest(),
        }
        check = cls(network, BaseInfo(**facts, check=[]))._check_features().tolist()
        base = cls(network, BaseInfo(**facts, check=check))
        base.files = {WEIGHTS: contents}
        return base

    @classmethod
    def stored(cls, folder: Folder, backbone: Backbone | None) -> Self:
        """A folder's base. Nothing is downloaded, and only code that the caller names is run."""
        if not isinstance(info := folder.info(), BaseInfo):
            raise InputError(f"{folder.path} is a model of texts, and this is for photos.")
        if backbone is not None and pretrained.name_of(backbone) != info.backbone:
            raise other_backbone(info)
        if info.backbone != pretrained.OWN:
            network = pretrained.timm_network(info.backbone, info.size)
        elif backbone is None:
            raise InputError(
                f"{folder.path} uses your own network, and a model folder holds no code. "
                "Pass it again: --backbone file.py:function, or backbone= in Python."
            )
        else:
            network = pretrained.own_network(backbone)
        weights = load(folder.verified(WEIGHTS, info.sha256))
        pretrained.load_weights(network, weights, folder.path / WEIGHTS)
        expected = torch.tensor(info.check)
        try:
            base = cls(network, info)
            same = (base._check_features() - expected).norm() <= 0.01 * expected.norm()
        except Exception:  # changed code may raise anything
            same = False
        if not same:
            raise InputError(
                f"The backbone no longer computes what it did when {folder.path} was made. "
                "Use the code, or the version of timm, that made it."
            )
        return base


def _read(pixels: np.ndarray, features: np.ndarray, *more: np.ndarray) -> Read:
    return Read(photos.digest(pixels), photos.colours(pixels), unit(features), more)


def _one_thread() -> None:
    torch.get_num_threads()  # a thread's first call into torch resets its count
    torch.set_num_threads(1)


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
