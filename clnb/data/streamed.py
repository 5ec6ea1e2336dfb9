"""Data sets too large for memory: images stay on disk, and worker processes decode each batch."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from clnb.data import readers
from clnb.data.batch import rows_on
from clnb.data.decoded import make_store, through_store
from clnb.data.samples import Samples, fingerprint
from clnb.data.source import ImageSet, Source
from clnb.errors import InputError
from clnb.files import cache_folder
from clnb.runtime import usable_cores
from clnb.settings import Size, checked

MOST_WORKERS = 8


@dataclass(frozen=True)
class ImageFiles(Dataset[Any]):
    """Image files under `root`. Indexing with a list of rows decodes them."""

    root: Path
    names: np.ndarray
    """One array of bytes, which forked workers share. They would copy a list of paths."""
    image_shape: readers.Shape
    store: Path | None = None
    """Where decoded images are kept."""
    slots: np.ndarray | None = None
    """Each image's place there."""

    def __getitem__(self, rows: np.ndarray) -> np.ndarray | InputError:
        images = np.empty((len(rows), *self.image_shape), np.uint8)
        try:
            for place, row in enumerate(rows):
                if self.store and self.slots is not None and self.store.exists():
                    decode = partial(self._decode, row)
                    images[place] = through_store(
                        self.store, self.slots[row], self.image_shape, decode
                    )
                else:
                    images[place] = self._decode(row)
        except InputError as error:
            return error  # raised in a worker, its message would gain a traceback
        return images

    def _decode(self, row: int) -> np.ndarray:
        with readers.reading(path := self.root / os.fsdecode(self.names[row])):
            return readers.decode(path, self.image_shape)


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
        slots = self.images.slots
        slots = None if slots is None else slots[rows]
        files = replace(self.images, names=self.images.names[rows], slots=slots)
        return StreamedSamples(files, self.labels[rows_on(self.labels.device, rows)])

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
        versions = (
            f"{p}{(stat := p.stat()).st_size}/{stat.st_mtime_ns}".encode(errors="replace")
            for p in paths
        )
        key = hashlib.sha256(b"".join(versions) + repr(shape).encode()).hexdigest()[:16]
        store = make_store(
            cache_folder() / "decoded" / f"{split.name}-{key}.bin", len(files), shape
        )
        images = ImageFiles(split, files, shape, store, np.arange(len(files)))
        return StreamedSamples(images, torch.tensor(labels))

    train, test = map(samples, splits)
    return ImageSet(train, test, list(names), fingerprint(train.digest(), test.digest()))
