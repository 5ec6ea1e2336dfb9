"""Each photo passes through the base once. The results wait on disk, so memory stays flat."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import torch
from torch import Tensor

from clnb.errors import InputError
from clnb.files import cache_folder
from clnb.lifelong.base import Base
from clnb.lifelong.encoding import runtime_for, through
from clnb.lifelong.photos import Skipped


class Rows:
    """Tensors of one shape in a file. It is read, not mapped, as mapped pages count as memory."""

    def __init__(self, file: IO[bytes], dtype: torch.dtype) -> None:
        self._file, self._dtype = file, dtype
        self.shape: tuple[int, ...] = ()

    def append(self, rows: Tensor) -> None:
        """Add rows at the end. All are added before any is read."""
        self.shape = tuple(rows.shape[1:])
        self._file.write(rows.to(self._dtype).contiguous().numpy().data)
        self._file.flush()

    def __getitem__(self, numbers: Tensor) -> Tensor:
        rows = torch.empty(len(numbers), *self.shape, dtype=self._dtype)
        for row, number in zip(rows.numpy(), numbers.tolist(), strict=True):
            self._file.seek(number * row.nbytes)
            self._file.readinto(row.data)  # type: ignore[attr-defined]
        return rows.float()


@dataclass
class Cache:
    """A row for each readable photo."""

    started: Rows
    """The output of the base's early stages, if calibration will need it."""
    features: Rows
    classes: list[int] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    """Equal for copies of one photo."""
    skipped: list[Skipped] = field(default_factory=list)


@contextmanager
def cached(
    base: Base,
    classes: Sequence[Sequence[Path]],
    keep_started: bool,
    progress: bool,
    device: str | None = "cpu",
    precision: str = "auto",
) -> Iterator[Cache]:
    """Run the base on each class's files. The scratch files have no name, so a kill leaves none."""

    def encode(pixels: Tensor) -> tuple[Tensor, Tensor]:
        started = base.start(pixels)
        return started, base.late(started.clone())

    files = [path for paths in classes for path in paths]
    numbers = [number for number, paths in enumerate(classes) for _ in paths]
    folder, runtime = cache_folder(), runtime_for(base, device, precision)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as one, tempfile.TemporaryFile(dir=folder) as two:
            cache = Cache(Rows(one, torch.float16), Rows(two, torch.float32))
            base.to(runtime.device)
            outcomes = through(encode, files, base.info.size, runtime, progress)
            for photo, number in zip(outcomes, numbers, strict=True):
                if isinstance(photo, Skipped):
                    cache.skipped.append(photo)
                    continue
                cache.classes.append(number)
                cache.digests.append(photo.digest)
                cache.features.append(photo.result[1][None])
                if keep_started:
                    cache.started.append(photo.result[0][None])
            base.cpu()
            yield cache
    except OSError as error:
        raise InputError(
            f"Cannot keep scratch files in {folder}: {error.strerror or error}. "
            "Make room there, or name another folder in CLNB_CACHE."
        ) from error
