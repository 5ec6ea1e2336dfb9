"""Photos through the base: quickly in batches, or one at a time and the same to the last bit."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from clnb.allocator import reuse_freed_memory
from clnb.lifelong import photos
from clnb.lifelong.base import Base
from clnb.lifelong.photos import Skipped
from clnb.lifelong.workers import each_on_one_thread
from clnb.models.pretrained import OWN
from clnb.runtime import Runtime

CHUNK = 16


class Read(NamedTuple):
    """One readable photo."""

    digest: bytes
    """Equal for copies of it."""
    result: tuple[Tensor, ...]


def runtime_for(base: Base, device: str | None, precision: str = "auto") -> Runtime:
    """How the quick path computes. A network of the user's own may not bear half precision."""
    runtime = Runtime.choose(device, precision=precision)
    own = base.info.backbone == OWN and precision == "auto"
    return replace(runtime, precision="float32") if own else runtime


def through(
    work: Callable[[Tensor], Sequence[Tensor]],
    found: Sequence[Path | Image.Image],
    size: int,
    runtime: Runtime | None,
    progress: bool = False,
) -> Iterator[Read | Skipped]:
    """Each photo's rows of what `work` makes of a batch of pixels.

    With no `runtime` each photo runs alone, as the size of a batch changes how sums are rounded.
    """

    @torch.no_grad()
    def one_chunk(chunk: Sequence[Path | Image.Image]) -> list[Read | Skipped]:
        read = [photos.pixels(photo, size, quick=bool(runtime)) for photo in chunk]
        if not (good := [photo for photo in read if isinstance(photo, Tensor)]):
            return read  # type: ignore[return-value]
        with (runtime or Runtime()).autocast():
            results = work(torch.stack(good).to(runtime.device if runtime else "cpu"))
        rows = zip(*(result.float().cpu() for result in results), strict=True)
        return [Read(_digest(p), next(rows)) if isinstance(p, Tensor) else p for p in read]

    photos.readable_formats()
    reuse_freed_memory()
    step = CHUNK if runtime else 1
    chunks = (found[start : start + step] for start in range(0, len(found), step))
    with bar("Reading photos", len(found), progress) as shown:
        for outcomes in each_on_one_thread(one_chunk, chunks):
            yield from outcomes
            shown.update(len(outcomes))


def digests_of(found: Sequence[Path | Image.Image], size: int) -> Iterator[Read | Skipped]:
    """The photos as `learn` knows them, with no network."""
    return through(lambda pixels: [pixels[:, 0, 0, 0]], found, size, Runtime())


def _digest(pixels: Tensor) -> bytes:
    return hashlib.sha256(pixels.contiguous().numpy().data).digest()


def bar(title: str, total: int, progress: bool) -> tqdm:
    """A progress bar on standard error, if that is a terminal."""
    return tqdm(desc=title, total=total, leave=False, disable=None if progress else True)
