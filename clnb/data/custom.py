"""A benchmark from the user's own data sets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import IterableDataset

from clnb.data.batch import as_image
from clnb.data.protocol import Protocol
from clnb.data.samples import Samples
from clnb.data.task import Label, Part
from clnb.errors import InputError, unknown

DEFAULTS = [
    "epochs",
    "batch_size",
    "shared_head",
    "backbone",
    "stem",
    "lr",
    "momentum",
    "weight_decay",
]


def from_dataset(
    train: Any,
    test: Any,
    tasks: int | Sequence[Sequence[Label]],
    name: str,
    defaults: dict[str, Any],
) -> tuple[Protocol, list[Part]]:
    """See `Benchmark.from_dataset`."""
    for setting in defaults.keys() - DEFAULTS:
        raise unknown("argument of from_dataset", setting, DEFAULTS)
    (train_x, train_y), (test_x, test_y) = _read(train, "training"), _read(test, "test")
    if train_x.shape[1:] != test_x.shape[1:]:
        raise InputError(
            f"Training images are {list(train_x.shape[1:])} and test images "
            f"{list(test_x.shape[1:])}: resize them alike."
        )
    parts = [
        Part(group, _select(train_x, train_y, group), _select(test_x, test_y, group))
        for group in _groups(train_y, tasks)
    ]
    for part in parts:
        if not len(part.test):
            raise InputError(f"The test set has no image of the classes {part.labels}.")
    channels, height, width = train_x.shape[1:]
    flat = min(height, width) < 16 or (channels == 1 and height <= 28)
    suited = {
        "backbone": "mlp" if flat else "resnet18_slim",
        "stem": "imagenet" if max(height, width) > 96 else "maxpool",
    }
    protocol = Protocol(
        name,
        (channels, height, width),
        online=defaults.get("epochs", 1) == 1,
        defaults=suited | defaults,
        like="permuted_mnist" if flat else "split_cifar100",
    )
    return protocol, parts


def _read(dataset: Any, kind: str) -> tuple[torch.Tensor, list[Label]]:
    indexed = hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)
    images, labels = [], []
    for item in (dataset[i] for i in range(len(dataset))) if indexed else dataset:
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise InputError(f"Each {kind} item must be (image, label), not {type(item).__name__}.")
        images.append(as_image(item[0]))
        labels.append(_label(item[1]))
        if images[-1].shape != images[0].shape:
            raise InputError(
                f"Image {len(images) - 1} of the {kind} set is {list(images[-1].shape)} and the "
                f"first is {list(images[0].shape)}: add a transform that resizes them alike."
            )
    if not images:
        raise InputError(f"The {kind} set is empty.")
    return torch.stack(images).cpu(), labels


def _label(label: Any) -> Label:
    if hasattr(label, "item") and np.prod(label.shape) == 1:
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, int | str):
        raise InputError(f"A label must be a whole number or a string, not {label!r}.")
    return label


def _groups(labels: list[Label], tasks: int | Sequence[Sequence[Label]]) -> list[list[Label]]:
    classes = sorted(set(labels), key=lambda label: (isinstance(label, str), label))
    if isinstance(tasks, int):
        if not 1 <= tasks <= len(classes):
            raise InputError(f"Cannot make {tasks} tasks from {len(classes)} classes.")
        return [[classes[i] for i in part] for part in np.array_split(range(len(classes)), tasks)]
    if not len(tasks) or any(np.ndim(group) != 1 or not len(group) for group in tasks):
        raise InputError("tasks must be a number, or lists of labels such as [[0, 1], [2, 3]].")
    groups = [[_label(label) for label in group] for group in tasks]
    for group in groups:
        if len(set(group)) < len(group):
            raise InputError(f"The task {group} names a class twice.")
        for label in set(group) - set(classes):
            raise InputError(f"The training set has no image with the label {label!r}.")
    return groups


def _select(images: torch.Tensor, labels: list[Label], group: list[Label]) -> Samples:
    places = {label: place for place, label in enumerate(group)}
    numbered = Samples(images, torch.tensor([places.get(label, -1) for label in labels]))
    return numbered.of_classes(range(len(group)))
