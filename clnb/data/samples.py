"""Labelled images, before they are cut into batches."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from clnb.data.batch import rows_on


@dataclass(frozen=True)
class Samples:
    """`images` is `[N, C, H, W]`, or any other samples. `labels` holds each one's class number."""

    images: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Samples":
        """These rows alone."""
        index = rows_on(self.labels.device, rows)
        return Samples(self.images.index_select(0, index), self.labels[index])

    @classmethod
    def join(cls, each: Sequence[Any]) -> "Samples":
        """All the rows of several."""
        return Samples(torch.cat([s.images for s in each]), torch.cat([s.labels for s in each]))

    def relabel(self, labels: Tensor) -> "Samples":
        """The same images under other labels."""
        return replace(self, labels=labels)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Samples":
        """The same labels on changed images."""
        return replace(self, images=change(self.images))

    def to(self, device: str | torch.device) -> Self:
        """The samples, ready to be read on `device`."""
        return replace(self, images=self.images.to(device), labels=self.labels.to(device))

    def read(self, batches: Sequence[np.ndarray]) -> Iterator[tuple[Tensor, Tensor]]:
        """The images and labels of each list of rows in turn."""
        index = rows_on(self.labels.device, np.concatenate(batches))
        for rows in index.split([len(batch) for batch in batches]):
            yield self.images.index_select(0, rows), self.labels.index_select(0, rows)

    def in_order(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """All the images and labels, `size` at a time."""
        return zip(self.images.split(size), self.labels.split(size), strict=True)

    def of_classes(self, classes: Sequence[int]) -> "Samples":
        """The samples of these classes, labelled by their place in `classes`."""
        labels, order = self.labels.cpu().numpy(), np.argsort(classes)
        rows = np.isin(labels, classes).nonzero()[0]
        places = order[np.searchsorted(classes, labels[rows], sorter=order)]
        return self.take(rows).relabel(rows_on(self.labels.device, places))

    def divide(self, share: float, rng: np.random.Generator) -> tuple["Samples", "Samples"]:
        """A random `share` of each class, at least one sample, and the rest."""
        labels = self.labels.cpu().numpy()
        chosen = np.zeros(len(self), bool)
        for label in np.unique(labels):
            rows = rng.permutation((labels == label).nonzero()[0])
            chosen[rows[: max(1, round(share * len(rows)))]] = True
        return self.take(chosen.nonzero()[0]), self.take((~chosen).nonzero()[0])

    def canonical(self) -> "Samples":
        """Sorted by content, so that every format of a data set gives the same runs."""
        return self.take(np.lexsort((self.digests(), self.labels.numpy())))

    def digests(self) -> np.ndarray:
        """A hash of each image."""
        return np.array([hashlib.sha256(x).digest() for x in self.images.contiguous().numpy()])

    def digest(self) -> str:
        """A hash of the pixels and labels."""
        content = hashlib.sha256(self.images.cpu().contiguous().numpy().data)
        content.update(self.labels.cpu().contiguous().numpy().data)
        return content.hexdigest()


def every_fifth(labels: np.ndarray, digests: np.ndarray) -> np.ndarray:
    """Which samples to test on: a fifth of each class, by content, with all copies of each."""
    own = (np.unique(digests[labels == label])[1::5] for label in np.unique(labels))
    return np.isin(digests, np.concatenate(list(own)))


def fingerprint(*parts: str) -> str:
    """One short name for the data that these digests describe."""
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]
