"""Reading a user's data set: its rows, its labels, and fresh views if its transform is random."""

import random
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from clnb.data import inputs
from clnb.data.batch import rows_on
from clnb.data.protocol import Form
from clnb.data.samples import Samples
from clnb.data.task import Label
from clnb.errors import InputError
from clnb.seeds import derive

SAMPLE_KEYS = ("pixel_values", "input_ids", "image", "img", "x", "features", "input")
LABEL_KEYS = ("label", "fine_label", "labels", "y", "target")
TRIED_TWICE = 64  # rows that are read again, to see whether a transform is random


class Rows(NamedTuple):
    """A data set in memory."""

    samples: Tensor
    labels: list[Label]
    form: Form
    names: tuple[str, ...]
    """What the labels 0, 1, ... stand for, if the data set says."""
    redraw: Callable[[np.ndarray], Tensor] | None
    """Reads some rows anew, if that gives other views of them."""

    def of_classes(self, classes: Sequence[Label]) -> Samples:
        """The samples of these classes, labelled by their place in `classes`."""
        places = {label: place for place, label in enumerate(classes)}
        numbered = torch.tensor([places.get(label, -1) for label in self.labels])
        whole = Samples(self.samples, numbered)
        if self.redraw:
            whole = Redrawn(self.samples, numbered, np.arange(len(numbered)), self.redraw)
        return whole.of_classes(range(len(classes)))


@dataclass(frozen=True)
class Redrawn(Samples):
    """Samples under a random transform. `images` has one view, and each epoch reads another."""

    rows: np.ndarray
    redraw: Callable[[np.ndarray], Tensor]

    def take(self, rows: np.ndarray) -> "Redrawn":
        taken = super().take(rows)
        return Redrawn(taken.images, taken.labels, self.rows[rows], self.redraw)

    @classmethod
    def join(cls, each: Sequence[Any]) -> "Redrawn":
        whole, homes = Samples.join(each), [(s.redraw, row) for s in each for row in s.rows]

        def redraw(rows: np.ndarray) -> Tensor:
            return torch.cat([homes[row][0](np.array([homes[row][1]])) for row in rows])

        return Redrawn(whole.images, whole.labels, np.arange(len(whole)), redraw)

    def map(self, change: Callable[[Tensor], Tensor]) -> "Redrawn":
        redraw = self.redraw
        return replace(self, images=change(self.images), redraw=lambda rows: change(redraw(rows)))

    def read(self, batches: Sequence[np.ndarray]) -> Iterator[tuple[Tensor, Tensor]]:
        # The epoch's order is drawn from the run's seed, so it can seed the views.
        epoch, device = zlib.crc32(np.concatenate(batches).tobytes()), self.labels.device
        for number, rows in enumerate(batches):
            with _seeded(epoch + number):
                views = self.redraw(self.rows[rows])
            yield views.to(device), self.labels[rows_on(device, rows)]


def read_dataset(dataset: Any, what: str, kind: inputs.Kind, like: Form | None = None) -> Rows:
    """Every row of a data set. `what` names it in messages."""
    if isinstance(dataset, DataLoader):
        raise InputError(
            f"{what.capitalize()} is a DataLoader, and clnb makes its own batches: "
            "pass loader.dataset."
        )
    indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    indexed = indexed and not isinstance(dataset, IterableDataset)
    if (
        isinstance(dataset, str | Mapping)
        or hasattr(dataset, "iloc")
        or not (indexed or np.iterable(dataset))
    ):
        raise InputError(
            f"{what.capitalize()} is a {type(dataset).__name__}. Give rows of (sample, label), "
            "such as list(zip(x, y)), or torchvision's ImageFolder for a folder."
        )
    arrays, labels = [], []
    with _seeded(0):  # so that the data's fingerprint is the same in every process
        for row in (dataset[i] for i in range(len(dataset))) if indexed else dataset:
            sample, label = _pair(row, what)
            arrays.append(inputs.as_array(sample))
            labels.append(as_label(label))
        if not arrays:
            raise InputError(f"{what.capitalize()} is empty.")
        samples, form = inputs.read(inputs.stack(arrays, what), what, kind, like)

        def again(rows: Any) -> list[np.ndarray]:
            return [inputs.as_array(_pair(dataset[int(row)], what)[0]) for row in rows]

        tried = np.linspace(0, len(arrays) - 1, TRIED_TWICE if indexed else 0, dtype=int)
        varies = any(
            not np.array_equal(a, arrays[i]) for i, a in zip(tried, again(tried), strict=True)
        )

    def redraw(rows: np.ndarray) -> Tensor:
        views = inputs.read(inputs.stack(again(rows), what), what, kind, form)[0]
        return inputs.conform(views, samples.shape[1:], form)

    return Rows(samples, labels, form, _class_names(dataset, labels), redraw if varies else None)


def as_label(label: Any) -> Label:
    """A label as a plain whole number or string."""
    if hasattr(label, "item") and np.prod(label.shape) == 1:
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, int | str):
        raise InputError(f"A label must be a whole number or a string, not {label!r}.")
    return label


def _pair(row: Any, what: str) -> tuple[Any, Any]:
    if isinstance(row, Mapping):
        keys = [next((k for k in known if k in row), None) for known in (SAMPLE_KEYS, LABEL_KEYS)]
        if keys[1] and len(row) == 2:
            keys[0] = next(key for key in row if key != keys[1])
        if None in keys:
            raise InputError(
                f"A row of {what} has the keys {', '.join(map(str, row))}. Name the sample "
                "`image` or `x` and its class `label`, or give pairs of (sample, label)."
            )
        return row[keys[0]], row[keys[1]]
    if not isinstance(row, tuple | list) or len(row) < 2:
        raise InputError(
            f"Each item of {what} must be (image, label), not {type(row).__name__}. "
            "From two arrays, give list(zip(x, y))."
        )
    return row[0], row[1]


def _class_names(dataset: Any, labels: list[Label]) -> tuple[str, ...]:
    while not hasattr(dataset, "class_to_idx") and hasattr(dataset, "dataset"):  # a Subset
        dataset = dataset.dataset
    numbers = getattr(dataset, "class_to_idx", {})
    if getattr(dataset, "target_transform", None) or not set(labels) <= set(range(len(numbers))):
        return ()
    return tuple(map(str, sorted(numbers, key=numbers.__getitem__)))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed each generator that a transform may draw from, and put them back afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([]):
        # With one seed, the three would draw the same numbers.
        random.seed(derive(seed, "python"))
        np.random.seed(derive(seed, "numpy") % 2**32)
        torch.default_generator.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
