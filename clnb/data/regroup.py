"""A benchmark's classes in another order, or in tasks of other sizes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from clnb import seeds
from clnb.data.samples import Samples
from clnb.data.task import Label, Part
from clnb.errors import InputError

Order = Literal["sorted", "seed", "icarl", "ctn"] | tuple[Label, ...]
ICARL_SEED = 1993
CTN_SPLITS = ("split_cifar100", "split_mini_imagenet")
"""The benchmarks that have the order `ctn`."""


def sorted_labels(labels: Sequence[Label]) -> list[Label]:
    """Each label once: numbers first, and then names."""
    return sorted(set(labels), key=lambda label: (isinstance(label, str), label))


def task_sizes(classes: int, tasks: int, first: int | None = None) -> list[int]:
    """The classes of each task: `first` in the first, if given, and even shares in the others."""
    rest, later = (classes - first, tasks - 1) if first else (classes, tasks)
    if not 1 <= later <= rest:
        within = f", with first_classes={first}" if first else ""
        raise InputError(f"Cannot make {tasks} tasks from {classes} classes{within}.")
    shares = [len(share) for share in np.array_split(range(rest), later)]
    return [first, *shares] if first else shares


def regrouped(
    parts: Sequence[Part], order: Order | None, sizes: Sequence[int], seed: int
) -> list[Part]:
    """The classes of `parts` in this order, or in their own, cut into tasks of these sizes."""
    homes = {label: (part, at) for part in parts for at, label in enumerate(part.labels)}
    if len(homes) < sum(len(part.labels) for part in parts):
        raise InputError("first_classes and class_order need tasks that share no class.")
    classes = list(homes) if order is None else _in_order(sorted_labels([*homes]), order, seed)

    def gathered(group: list[Label], split: str) -> Samples:
        each = [getattr(homes[label][0], split).of_classes([homes[label][1]]) for label in group]
        each = [own.relabel(own.labels + place) for place, own in enumerate(each)]
        if len({type(own) for own in each}) > 1:
            raise InputError("To move classes, all tasks or none must have a random transform.")
        return type(each[0]).join(each)

    ends = np.cumsum(sizes)
    groups = [classes[end - size : end] for size, end in zip(sizes, ends, strict=True)]
    made = [Part(group, gathered(group, "train"), gathered(group, "test")) for group in groups]
    for part in (part for part in made if not len(part.test)):
        raise InputError(f"The test set has no image of the classes {part.labels}.")
    return made


def _in_order(classes: list[Label], order: Order, seed: int) -> list[Label]:
    if order == "sorted":
        return classes
    if isinstance(order, str):
        drawn = seeds.generator(seed, "classes")
        rng = np.random.RandomState(ICARL_SEED) if order == "icarl" else drawn
        return [classes[place] for place in rng.permutation(len(classes))]
    numbered = not set(order) <= set(classes) and set(order) <= set(range(len(classes)))
    listed = [classes[int(place)] for place in order] if numbered else list(order)
    for label in listed:
        if label not in classes or listed.count(label) > 1:
            fault = "twice" if label in classes else "and no class has that label"
            raise InputError(f"Bad setting class_order: it names {label!r} {fault}.")
    if left_out := [label for label in classes if label not in listed]:
        raise InputError(f"Bad setting class_order: it leaves out {left_out[:5]}.")
    return listed
