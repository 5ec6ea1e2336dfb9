"""Marking the updates that may be recorded as a graph, or replaced by an equal one."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from torch import Tensor

from clnb import tally
from clnb.data import Batch
from clnb.fast.cuda_graphs import Graph

Update = TypeVar("Update", bound=Callable[..., Tensor])


def tensor_step(update: Update) -> Update:
    """Mark a method that takes batches (or `None`), changes only tensors and returns the loss.

    With `capture=true` it is replayed as a CUDA graph, so it must not read a tensor's value in
    Python, draw from `self.rng` or write to a memory.
    """

    @wraps(update)
    def run(learner: Any, *batches: Batch | None) -> Tensor:
        step = learner._steps.get(update.__name__) or partial(update, learner)
        before = tally.so_far("updates")
        if learner.runtime.capture:
            shapes = tuple(b and tuple((n, v.shape) for n, v in vars(b).items()) for b in batches)
            loss = learner._graphs.setdefault((update, shapes), Graph()).run(step, batches)
        else:
            loss = step(*batches)
        if tally.so_far("updates") == before:  # it moved the weights without an optimiser
            tally.add("updates")
        return loss

    return cast(Update, run)
