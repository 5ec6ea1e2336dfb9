"""One task's training data, as a stream of batches."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from clnb import seeds
from clnb.data.augment import Augmentation
from clnb.data.batch import Batch, to_float
from clnb.data.protocol import Protocol
from clnb.data.samples import Samples

Label = int | str


class Part(NamedTuple):
    """One task's classes and data. Samples are labelled by their place in `labels`."""

    labels: list[Label]
    train: Samples
    test: Samples


@dataclass(frozen=True)
class TaskSpec:
    """All that a learner needs to make room for a task."""

    index: int
    """The task's number, from 0."""
    labels: list[Label]
    """Its classes, as the user named them."""
    outputs: list[int]
    """Each class's index among the logits: 0, 1, ... unless the head is shared."""


class Origin(NamedTuple):
    """The benchmark that a task comes from, so that a learner can tell whether it fits."""

    protocol: Protocol
    data: str
    """The same for two benchmarks only if their samples are."""
    labels: list[list[Label]]
    """The classes of each of its tasks."""


@dataclass(frozen=True)
class Task:
    """A task's training stream. `for batch in task` goes through all its epochs."""

    spec: TaskSpec
    data: Samples = field(repr=False)
    """The training images, labelled by their index among the logits."""
    epochs: int = 1
    batch_size: int = 10
    augmentation: Augmentation = Augmentation()
    seed: int = 0
    origin: Origin | None = field(default=None, repr=False, kw_only=True)
    least_batch: int | None = field(default=None, repr=False, kw_only=True)
    """A smaller leftover joins the batch before it, since a few samples must not take a full step
    of their own. The default is half a batch."""

    @property
    def index(self) -> int:
        """The task's number, from 0."""
        return self.spec.index

    @property
    def labels(self) -> list[Label]:
        """Its classes, as the user named them."""
        return self.spec.labels

    @property
    def size(self) -> int:
        """The number of training samples."""
        return len(self.data)

    @property
    def steps(self) -> int:
        """The number of batches in one epoch."""
        full, leftover = divmod(self.size, self.batch_size)
        least = min(self.least_batch or self.batch_size, self.batch_size / 2)
        return full + (leftover >= (least if full else 1))

    def __len__(self) -> int:
        return self.epochs * self.steps

    def __iter__(self) -> Iterator[Batch]:
        for number in range(self.epochs):
            yield from self.epoch(number)

    def epoch(self, number: int = 0) -> Iterator[Batch]:
        """One shuffled, augmented pass. It depends only on the seed, the task and `number`."""
        rng = seeds.generator(self.seed, "stream", self.index, number)
        cuts = range(self.batch_size, self.steps * self.batch_size, self.batch_size)
        for raw, y in self.data.read(np.split(rng.permutation(self.size), cuts)):
            yield self._batch(self.augmentation(raw, rng), y, raw)

    def plain(self, size: int = 256) -> Iterator[Batch]:
        """One pass in a fixed order, with no augmentation."""
        for raw, y in self.data.in_order(size):
            yield self._batch(to_float(raw), y, raw)

    def hold_out(self, share: float) -> tuple["Task", "Task"]:
        """The task without a random `share` of each class, and that share as a task."""
        held, rest = self.data.divide(share, seeds.generator(self.seed, "hold out", self.index))
        return replace(self, data=rest), replace(self, data=held)

    def _batch(self, x: Tensor, y: Tensor, raw: Tensor) -> Batch:
        return Batch(x, y, torch.full_like(y, self.index), raw)
