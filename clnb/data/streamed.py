"""Data sets too large for memory: images stay on disk, and worker processes decode each batch."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from clnb.data import readers
from clnb.data.batch import rows_on
from clnb.data.row_store import CachedRows
from clnb.data.samples import Samples, fingerprint
from clnb.data.source import ImageSet, Source
from clnb.errors import InputError
from clnb.settings import Size, checked
from clnb.threads import usable_cores

MOST_WORKERS = 8


@dataclass(frozen=True)
class ImageFiles(Dataset[Any]):
    """Image files under `root`. Indexing with a list of rows decodes them."""

    root: Path
    names: np.ndarray
    """One array of bytes, which forked workers share. They would copy a list of paths."""
    image_shape: readers.Shape

    def __getitem__(self, rows: np.ndarray) -> np.ndarray | InputError:
        paths = [self.root / os.fsdecode(name) for name in self.names[rows]]
        name = fingerprint(repr((self.root.resolve(), self.image_shape)))
        decoded = CachedRows("decoded", name, self.image_shape, torch.uint8)
        try:
            keys = list(map(_version, paths))
            return decoded.fetch(keys, lambda some: self._decode([paths[i] for i in some])).numpy()
        except InputError as error:
            return error  # raised in a worker, its message would gain a traceback

    def _decode(self, paths: list[Path]) -> Tensor:
        images = np.empty((len(paths), *self.image_shape), np.uint8)
        for image, path in zip(images, paths, strict=True):
            with readers.reading(path):
                image[:] = readers.decode(path, self.image_shape)
        return torch.from_numpy(images)


def _version(path: Path) -> bytes:
    """A key that changes when the file does."""
    with readers.reading(path):
        stat = path.stat()
    return hashlib.sha256(repr((path, stat.st_size, stat.st_mtime_ns)).encode()).digest()[:16]


def _unchanged(images: Any) -> Any:
    """Arrays cross by pipe. Tensors would need shared memory, of which containers have little."""
    return images


def _workers() -> int:
    count = os.environ.get("CLNB_WORKERS") or min(MOST_WORKERS, usable_cores())
    return checked({"CLNB_WORKERS": Size}, {"CLNB_WORKERS": count})["CLNB_WORKERS"]


@dataclass(frozen=True)
class StreamedSamples(Samples):
    """Samples of which only the labels are in memory, with two batches a worker while reading."""

    images: ImageFiles  # type: ignore[assignment]

    def take(self, rows: np.ndarray) -> "StreamedSamples":
        files = replace(self.images, names=self.images.names[rows])
        return StreamedSamples(files, self.labels[rows_on(self.labels.device, rows)])

    @classmethod
    def join(cls, each: Sequence[Any]) -> "StreamedSamples":
        files = replace(each[0].images, names=np.concatenate([s.images.names for s in each]))
        return StreamedSamples(files, torch.cat([s.labels for s in each]))

    def to(self, device: str | torch.device) -> "StreamedSamples":
        return StreamedSamples(self.images, self.labels.to(device))

    def read(self, batches: Sequence[np.ndarray]) -> Iterator[tuple[Tensor, Tensor]]:
        # Workers draw nothing at random, so their number cannot change a run. Without a generator
        # of its own, the loader would draw from the learner's.
        loader = DataLoader(
            self.images,
            batch_size=None,
            sampler=batches,
            num_workers=min(_workers(), len(batches) - 1),
            collate_fn=_unchanged,
            generator=torch.Generator(),
        )
        device = self.labels.device
        for images, rows in zip(loader, batches, strict=True):
            if isinstance(images, InputError):
                raise images
            yield rows_on(device, images), self.labels[rows_on(device, rows)]

    def in_order(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        return self.read(np.split(np.arange(len(self)), range(size, len(self), size)))

    def digest(self) -> str:
        """A hash of the files' names, sizes and labels. Their pixels would take too long."""
        content = hashlib.sha256(self.labels.cpu().numpy().data)
        for name in map(os.fsdecode, self.images.names):
            size = (self.images.root / name).stat().st_size
            content.update(os.fsencode(f"{name}\0{size}\0"))
        return content.hexdigest()


@dataclass(frozen=True)
class StreamedSource(Source):
    """The user's own `train/<class>/` and `val/<class>/` (or `test/`) folders.

    Where there are more classes than needed, `classes.txt` beside them chooses, one name a line.
    Without it, the first in sorted order are taken.
    """

    def load(self) -> ImageSet:
        folder = next((f for f in self.folders() if (f / "train").is_dir()), self.folders()[0])
        test = folder / ("val" if (folder / "val").is_dir() else "test")
        if not ((folder / "train").is_dir() and test.is_dir()):
            raise InputError(
                f"There is no copy of {self.name} here. Put it in {folder}, as train/ and val/ "
                f"with a folder of images for each class. {self.elsewhere}"
            )
        names, splits = self._chosen(folder), (folder / "train", test)
        stamps = []
        for path in (split / name for split in splits for name in names):
            if not path.is_dir():
                raise InputError(f"There is no {path}: each class needs a folder of its own there.")
            stamps.append(path.stat().st_mtime_ns)
        return _list(splits, names, self.shape, tuple(stamps))

    def _chosen(self, folder: Path) -> tuple[str, ...]:
        where = folder / "classes.txt"
        if where.exists():
            with readers.reading(where):
                lines = where.read_text(encoding="utf-8-sig").splitlines()
            names = sorted({line.strip() for line in lines} - {""})
        else:
            where = folder / "train"
            names = readers.class_names(where)[: self.classes]
        if len(names) != self.classes:
            raise InputError(
                f"{where} has {len(names):,} classes; {self.name} has {self.classes:,}."
            )
        return tuple(names)


@lru_cache(maxsize=1)
def _list(
    splits: tuple[Path, Path], names: tuple[str, ...], shape: readers.Shape, stamps: object
) -> ImageSet:
    """List the files once. `stamps` changes when a class's folder does."""

    def samples(split: Path) -> StreamedSamples:
        paths, labels = readers.list_images(split, names)
        if empty := set(range(len(names))) - set(labels):
            raise InputError(f"{split / names[min(empty)]} has no images.")
        files = np.array([os.fsencode(path.relative_to(split).as_posix()) for path in paths])
        return StreamedSamples(ImageFiles(split, files, shape), torch.tensor(labels))

    train, test = map(samples, splits)
    return ImageSet(train, test, list(names), fingerprint(train.digest(), test.digest()))
