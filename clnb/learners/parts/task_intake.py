"""The door for tasks and benchmarks: whether they fit a learner, and as which of its tasks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from clnb.data import Augmentation, Protocol, Samples, Task, TaskSpec, inputs
from clnb.data.task import Origin
from clnb.errors import InputError
from clnb.learners.parts import between_steps, networks

LEAST_BATCH_AS_PUBLISHED = 8


@contextmanager
def taking(learner: Any, task: Task) -> Iterator[Task]:
    """Check a task and give it as the learner's next. Then make the learner ready to answer."""
    origin, before = task.origin, len(learner.specs)
    if origin is None:  # made by hand, or taken already
        yield task
        return
    check_fit(learner, origin)
    bounded = learner.protocol.boundaries
    with learner.runtime.own_random_state():
        taken = _as_next(learner, task, origin) if bounded else _in_reach(learner, task, task.data)
        with between_steps.counted(learner):
            yield taken
            learner.prepare_to_answer()
    if bounded:
        by_hand: list[list[Any]] = [[]] * (before - len(learner._sources))
        learner._sources = [*learner._sources[:before], *by_hand, [origin.data, task.index]]
    if learner.runtime.capture and not (learner._graphs or before or learner.joint):
        name = type(learner).__name__
        warnings.warn(f"capture=true does nothing for {name}: it has no tensor_step.", stacklevel=4)


def _as_next(learner: Any, task: Task, origin: Origin) -> Task:
    """`task` renumbered, and on the learner's outputs."""
    number = len(learner.specs)
    known = [origin.data, task.index] in learner._sources
    follows = [origin.data, task.index - 1] in learner._sources
    if known or (task.index not in (0, number) and not follows):
        done = f"Task {task.index} of {origin.protocol.name} has been learned. " if known else ""
        raise InputError(f"{done}Tasks come in order: expected {number}, got {task.index}.")
    spec, data = replace(task.spec, index=number), task.data
    if learner.protocol.output_a_label:
        places = dict(pair for s in learner.specs for pair in zip(s.labels, s.outputs, strict=True))
        outputs = [places.setdefault(label, len(places)) for label in spec.labels]
        spec = replace(spec, outputs=outputs)
    elif number != task.index:
        spec = replace(spec, outputs=list(range(len(spec.labels))))
    if spec.outputs != task.spec.outputs:
        table = torch.zeros(max(task.spec.outputs) + 1, dtype=torch.int64)
        table[task.spec.outputs] = torch.tensor(spec.outputs)
        data = data.relabel(table.to(data.labels.device)[data.labels])
    return replace(_in_reach(learner, task, data), spec=spec)


def _in_reach(learner: Any, task: Task, data: Samples) -> Task:
    """The task with `data` in the learner's form, on its device, and in its cache if it has one."""
    assert task.origin
    data = in_form(data, task.origin.protocol, learner.protocol).to(learner.runtime.device)
    if (computed := networks.fill_cache(learner, data)) is not None:
        learner._cache_use = [learner._cache_use[0] + len(data), learner._cache_use[1] + computed]
    augmentation = Augmentation() if networks.uses_cache(learner) else task.augmentation
    least = _least_batch(learner, task)
    return replace(task, data=data, augmentation=augmentation, origin=None, least_batch=least)


def _least_batch(learner: Any, task: Task) -> int | None:
    """On a named benchmark, momentum keeps a short last batch, as the papers' loaders do."""
    if learner.protocol.own or learner.momentum < 0.9:
        return None
    return max(LEAST_BATCH_AS_PUBLISHED, task.batch_size // 16)


def in_form(samples: Samples, theirs: Protocol, ours: Protocol, stored: bool = True) -> Samples:
    """Samples in a learner's shape and type. Only those that may be `stored` become bytes."""
    types = {form.type for form in (theirs.form, ours.form) if form}
    if theirs.shape == ours.shape and len(types) < 2 and (ours.form or "integers" not in types):
        return samples
    form = ours.form if stored or (ours.form and ours.form.type != "bytes") else None
    return samples.map(partial(inputs.conform, shape=ours.shape, form=form))


def check_fit(learner: Any, origin: Origin) -> None:
    """Refuse a benchmark whose samples or classes are not what the learner takes them for."""
    ours, theirs = learner.protocol, origin.protocol
    grey_for_colour = (ours.shape[0], theirs.shape[0], ours.shape[1:]) == (3, 1, theirs.shape[1:])
    if not (inputs.same_shape(ours.shape, theirs.shape) or grey_for_colour):
        raise InputError(
            f"This learner takes samples of shape {list(ours.shape)}, and those of {theirs.name} "
            f"are {list(theirs.shape)}."
        )
    if ours.form and theirs.form and learner.specs and ours.form != theirs.form:
        inputs.check_alike(theirs.form, ours.form, "this benchmark", "the learner was trained on")
    for number, names in enumerate(zip(ours.class_names, theirs.class_names, strict=False)):
        if names[0] != names[1]:
            raise InputError(
                f"The label {number} stands for {names[0]!r} in this learner, and for "
                f"{names[1]!r} in {theirs.name}. Make both with Benchmark.from_tasks, which labels "
                "a folder's classes by name."
            )
    for spec, source in zip(learner.specs, learner._sources, strict=False):
        if source and source[0].split("/")[0] == origin.data.split("/")[0]:
            data, index = source
            if data != origin.data or origin.labels[index : index + 1] != [spec.labels]:
                raise _other_classes(spec, theirs)


def learned_as(learner: Any, origin: Origin, specs: list[TaskSpec]) -> list[TaskSpec]:
    """The learner's own spec for each of a benchmark's tasks, as far as it has learned them."""
    check_fit(learner, origin)
    sources = dict(enumerate(learner._sources))
    same_data = any(source and source[0] == origin.data for source in sources.values())
    unplaced = [own for own in learner.specs if not (same_data and sources.get(own.index))]
    found: list[TaskSpec] = []
    for spec in specs:
        labelled = [own for own in unplaced if set(own.labels) == set(spec.labels)]
        alike = (
            [own for own in learner.specs if sources.get(own.index) == [origin.data, spec.index]]
            or [own for own in labelled if own.index == spec.index]
            or [own for own in labelled if own not in found]
        )
        if not alike:
            if not same_data and spec.index < len(learner.specs):
                raise _other_classes(learner.specs[spec.index], origin.protocol)
            break
        found.append(alike[-1])
    return found


def _other_classes(spec: TaskSpec, theirs: Protocol) -> InputError:
    return InputError(
        f"This {theirs.name} does not match the learner, whose task {spec.index} has other "
        f"classes or images ({', '.join(map(repr, spec.labels[:5]))}). Load the benchmark with "
        "the seed and the settings that it was trained with."
    )
