"""The protocol and the tasks of a benchmark that is made from the user's own data sets."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import torch

from clnb.data import inputs
from clnb.data.datasets import Rows, as_label, read_dataset
from clnb.data.protocol import Form, Protocol
from clnb.data.regroup import sorted_labels, task_sizes
from clnb.data.task import Label, Part
from clnb.errors import InputError, unknown
from clnb.settings import checked

OF_THE_STREAM = ("epochs", "batch_size", "shared_head")
OF_THE_METHOD = ("backbone", "stem", "lr", "momentum", "weight_decay", "optimiser", "schedule")
DEFAULTS = [*OF_THE_STREAM, *OF_THE_METHOD]
WIDE = 20  # values beyond this are far from the scale that the built-in backbones start at


def from_dataset(
    train: Any,
    test: Any,
    tasks: int | Sequence[Sequence[Label]],
    name: str,
    kind: inputs.Kind,
    defaults: dict[str, Any],
) -> tuple[Protocol, list[Part]]:
    """See `Benchmark.from_dataset`."""
    _check_arguments(name, kind, defaults)
    learned, scored = _read_pair(train, test, "", kind, None)
    groups = _groups(learned.labels, tasks)
    parts = [_part(group, learned, scored) for group in groups]
    _check_labels(learned, scored, [label for group in groups for label in group], tasks)
    protocol = suited_protocol(name, learned.samples.shape[1:], learned.form, defaults)
    return _finished(replace(protocol, class_names=learned.names), parts)


def from_tasks(
    tasks: Sequence[tuple[Any, Any]], name: str, kind: inputs.Kind, defaults: dict[str, Any]
) -> tuple[Protocol, list[Part]]:
    """See `Benchmark.from_tasks`."""
    _check_arguments(name, kind, defaults)
    tasks = list(tasks)
    if not tasks or any(not isinstance(task, tuple | list) or len(task) != 2 for task in tasks):
        raise InputError("from_tasks takes a list with a (train, test) pair for each task.")
    parts: list[Part] = []
    read: list[Rows] = []
    for number, (train, test) in enumerate(tasks):
        like = read[0].form if read else None
        # Each folder numbers its own classes, so only their names mean the same in every task.
        learned, scored = map(_by_name, _read_pair(train, test, f"task {number}'s", kind, like))
        read.append(learned)
        inputs.check_alike(learned.form, read[0].form, f"task {number}", "task 0")
        classes = sorted_labels(learned.labels)
        parts.append(_part(classes, learned, scored))
        _check_labels(learned, scored, classes, 1)
    forms = [rows.form for rows in read]
    form = next((form for form in forms if form.type == "floats"), forms[0])
    form = replace(form, low=min(f.low for f in forms), high=max(f.high for f in forms))
    shape = max(rows.samples.shape[1:] for rows in read)  # coloured, if any task is
    return _finished(suited_protocol(name, shape, form, defaults), parts)


def _check_arguments(name: str, kind: str, defaults: dict[str, Any]) -> None:
    for setting in defaults.keys() - DEFAULTS:
        raise unknown("argument of from_dataset", setting, DEFAULTS)
    checked({"name": str, "kind": inputs.Kind}, {"name": name, "kind": kind})
    if not name.strip():
        raise InputError("A benchmark's name cannot be empty.")


def _read_pair(
    train: Any, test: Any, whose: str, kind: inputs.Kind, like: Form | None
) -> tuple[Rows, Rows]:
    what = [f"{whose or 'the'} {split} set" for split in ("training", "test")]
    learned = read_dataset(train, what[0], kind, like)
    scored = read_dataset(test, what[1], kind, learned.form)._replace(redraw=None)
    inputs.check_alike(scored.form, learned.form, what[1], what[0], refuse=kind != "values")
    if learned.names and scored.names and learned.names != scored.names:
        numbers = {name: number for number, name in enumerate(learned.names)}
        labels: list[Label] = [numbers.get(name, name) for name in _by_name(scored).labels]  # type: ignore[arg-type]
        scored = scored._replace(labels=labels)
    return learned, scored._replace(names=learned.names)


def _by_name(rows: Rows) -> Rows:
    names: dict[Label, Label] = dict(enumerate(rows.names))
    return rows._replace(labels=[names.get(label, label) for label in rows.labels])


def _part(classes: list[Label], learned: Rows, scored: Rows) -> Part:
    return Part(classes, learned.of_classes(classes), scored.of_classes(classes))


def _check_labels(learned: Rows, scored: Rows, used: list[Label], tasks: Any) -> None:
    """A test image under a label that training lacks is never scored, so say so."""

    def loosely(label: Label) -> str:
        return str(label).strip().casefold()

    tested, spellings = set(scored.labels), {loosely(label): label for label in used}
    strangers = sorted_labels(list(tested - set(learned.labels)))
    for label in strangers:
        if loosely(label) in spellings:
            raise InputError(
                f"The test set has the label {label!r}, and the training set "
                f"{spellings[loosely(label)]!r}. Spell them alike."
            )
    if strangers and isinstance(tasks, Integral):
        count = sum(label in strangers for label in scored.labels)
        message = f"{count} test images are left out: training has no label {strangers[:10]}."
        warnings.warn(message, stacklevel=4)
    if untested := [label for label in used if label not in tested]:
        shown = _by_name(learned._replace(labels=untested[:10])).labels
        warnings.warn(f"The test set has no image of {shown}, so no score counts it.", stacklevel=4)


def suited_protocol(
    name: str, shape: Sequence[int], form: Form, defaults: dict[str, Any]
) -> Protocol:
    """The protocol for a user's samples of this shape."""
    protocol = Protocol(name, tuple(shape), online=defaults.get("epochs", 1) == 1, form=form)
    channels, height, width = protocol.image_shape
    flat = len(shape) != 3 or min(height, width) < 16 or (channels == 1 and height <= 28)
    suited = {
        "backbone": "mlp" if flat else "resnet18_slim",
        "stem": "imagenet" if max(height, width) > 96 else "maxpool",
    }
    return replace(
        protocol,
        defaults=suited | defaults,
        stated={setting: defaults[setting] for setting in OF_THE_METHOD if setting in defaults},
        own=True,
        like="permuted_mnist" if flat else "split_cifar100",
    )


def _finished(protocol: Protocol, parts: list[Part]) -> tuple[Protocol, list[Part]]:
    parts, form = _conformed(parts, protocol), protocol.form
    if not form or max(-form.low, form.high) <= WIDE:
        return protocol, parts
    values = torch.cat([part.train.images for part in parts]).float()
    by_column = len(protocol.shape) < 3
    values = values if by_column else values.view(-1, *protocol.image_shape).movedim(1, -1)
    std, mean = torch.std_mean(values.flatten(0, -2), 0, correction=0)
    found = {"mean": tuple(mean.tolist()), "std": tuple(std.where(std > 0, 1).tolist())}
    statistics: dict[str, Any] = {name: (row,) if by_column else row for name, row in found.items()}
    form = replace(form, **statistics)
    return replace(protocol, form=form), parts


def _conformed(parts: list[Part], protocol: Protocol) -> list[Part]:
    conform = partial(inputs.conform, shape=protocol.shape, form=protocol.form)
    # Test images are never stored in a memory, so floats among them need no rounding to bytes.
    test_form = None if protocol.form == Form() else protocol.form
    for part in parts:
        if not len(part.test):
            raise InputError(f"The test set has no image of the classes {part.labels}.")
        for samples in (part.train, part.test):
            try:
                conform(samples.images[:1])
            except InputError as error:
                raise InputError(f"{error} Resize all training and test images alike.") from None
    return [
        Part(labels, train.map(conform), test.map(partial(conform, form=test_form)))
        for labels, train, test in parts
    ]


def _groups(labels: list[Label], tasks: Any) -> list[list[Label]]:
    classes = sorted_labels(labels)
    if isinstance(tasks, Integral):
        later = iter(classes)
        return [list(islice(later, size)) for size in task_sizes(len(classes), int(tasks))]
    listed = hasattr(tasks, "__len__") and len(tasks)
    if not listed or any(np.ndim(group) != 1 or not len(group) for group in tasks):
        raise InputError("tasks must be a number, or lists of labels such as [[0, 1], [2, 3]].")
    groups = [[as_label(label) for label in group] for group in tasks]
    for group in groups:
        if len(set(group)) < len(group):
            raise InputError(f"The task {group} names a class twice.")
        for label in set(group) - set(classes):
            raise InputError(f"The training set has no image with the label {label!r}.")
    return groups
