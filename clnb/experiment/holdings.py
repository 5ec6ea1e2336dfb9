"""All that a learner holds, in any object: to count it, and to keep scoring from changing it."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clnb.data import Batch
from clnb.errors import InputError
from clnb.learners import Learner
from clnb.learners.parts.state import attributes, reachable
from clnb.models import Backbone

MOST_BYTES_COPIED = 2**20
"""A larger tensor, such as a memory's images, is watched and not copied."""


def held(module: nn.Module, insides: bool = True) -> list[Any]:
    """Every object that can be reached from a module, or from a learner's classes' attributes."""
    classes = [vars(kind) for kind in type(module).__mro__ if issubclass(kind, Learner)]
    shared = [value for own in classes for name, value in own.items() if name[0] != "_"]
    return reachable([module, *shared], insides=insides)


def loose_bytes(learner: Learner) -> int:
    """The bytes of the tensors and arrays that are neither parameters nor buffers."""
    registered = set(map(id, [*learner.parameters(), *learner.buffers()]))
    arrays = [item for item in held(learner) if isinstance(item, Tensor | np.ndarray)]
    return sum(array.nbytes for array in arrays if id(array) not in registered)


def stored_samples(learner: Learner) -> int:
    """How many samples it holds, as they came or flattened."""
    shape, items = tuple(learner.protocol.shape), held(learner)
    size, like_weights = math.prod(shape), {tuple(p.shape) for p in learner.parameters()}
    twice = {id(item.x) for item in items if isinstance(item, Batch) and item.x is not item.raw}
    shapes = [
        tuple(i.shape) for i in items if isinstance(i, Tensor | np.ndarray) and id(i) not in twice
    ]
    return sum(
        math.prod(own) // size
        for own in shapes
        if own not in like_weights and (own[-len(shape) :] == shape or own[-1:] == (size,))
    )


@contextmanager
def left_as_it_was(module: nn.Module) -> Iterator[None]:
    """Undo whatever the block changes in a learner, so that no test image stays in it."""
    with ExitStack() as stack:
        for undo in filter(None, map(_undoing, held(module, insides=False))):
            stack.callback(undo)
        yield


def _undoing(item: Any) -> Callable[[], object] | None:
    """What puts one object back as it is now."""
    if isinstance(item, Tensor):
        return _undoing_tensor(item)
    if isinstance(item, np.ndarray):
        values = item.copy()
        return (lambda: np.copyto(item, values)) if item.flags.writeable else None
    if isinstance(item, np.random.Generator):
        state = item.bit_generator.state
        return lambda: setattr(item.bit_generator, "state", state)
    if isinstance(item, dict | list | set | deque):
        return _undoing_container(item)
    holds = hasattr(item, "__dict__") and not isinstance(item, Backbone) and attributes(item)
    return _undoing_container(vars(item)) if holds else None


def _undoing_container(container: Any) -> Callable[[], None]:
    def contents() -> list[Any]:
        return [*container, *(container.values() if isinstance(container, dict) else ())]

    before = contents()
    saved = dict(container) if isinstance(container, dict) else before

    def undo() -> None:
        if list(map(id, contents())) != list(map(id, before)):
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(saved)

    return undo


def _undoing_tensor(tensor: Tensor) -> Callable[[], None]:
    values = tensor.detach().clone() if tensor.nbytes <= MOST_BYTES_COPIED else None
    version = tensor._version

    def undo() -> None:
        if values is None and tensor._version != version:
            raise InputError(
                f"Answering changed a tensor of {list(tensor.shape)}. A method may not learn from "
                "test images. Do what must precede an answer in prepare_to_answer."
            )
        if values is not None and not torch.equal(tensor, values):
            tensor.data.copy_(values)

    return undo
