"""Marking the updates that `clnb.fast` may record, or replace by an equal one."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from torch import Tensor

from clnb import tally
from clnb.data import Batch

Update = TypeVar("Update", bound=Callable[..., Tensor])


def tensor_step(update: Update) -> Update:
    """Mark a method that takes batches (or `None`), changes only tensors and returns the loss.

    With `capture=true` it is replayed as a CUDA graph, so it must not read a tensor's value in
    Python, draw from `self.rng` or write to a memory.
    """

    @wraps(update)
    def run(learner: Any, *batches: Batch | None) -> Tensor:
        faster, before = getattr(learner, "_fast_steps", None), tally.so_far("updates")
        loss = faster(update, *batches) if faster else update(learner, *batches)
        if tally.so_far("updates") == before:  # it moved the weights without an optimiser
            tally.add("updates")
        return loss

    return cast(Update, run)
