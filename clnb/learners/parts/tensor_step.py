"""Marking the work that may be recorded as a graph, or replaced by an equal one."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from torch import Tensor
from torch.utils._python_dispatch import _get_current_dispatch_mode

from clnb import tally
from clnb.data import Batch
from clnb.fast.cuda_graphs import Graph

Work = TypeVar("Work", bound=Callable[..., Any])


def tensor_step(update: Work) -> Work:
    """Mark a method that takes batches (or `None`), changes only tensors and returns the loss.

    With `capture=true` it is replayed as a CUDA graph, so it must not read a tensor's value in
    Python, draw from `self.rng` or write to a memory.
    """

    @wraps(update)
    def run(learner: Any, *batches: Batch | None) -> Tensor:
        step = learner._steps.get(update.__name__) or partial(update, learner)
        before = tally.so_far("updates")
        loss = _run(learner, update, step, batches)
        if tally.so_far("updates") == before:  # it moved the weights without an optimiser
            tally.add("updates")
        return loss

    return cast(Work, run)


def tensor_pass(work: Work) -> Work:
    """`tensor_step` for work that moves no weight, and returns tensors such as a gradient."""

    @wraps(work)
    def run(learner: Any, *batches: Batch | None) -> Any:
        return _run(learner, work, partial(work, learner), batches)

    return cast(Work, run)


def _run(
    learner: Any, marked: Any, work: Callable[..., Any], batches: tuple[Batch | None, ...]
) -> Any:
    if not learner.runtime.capture:
        return work(*batches)
    shapes = tuple(b and tuple((n, v.shape) for n, v in vars(b).items()) for b in batches)
    graph = learner._graphs.setdefault((marked, shapes), Graph())
    # A replay would be hidden from whatever counts FLOPs.
    return work(*batches) if _get_current_dispatch_mode() else graph.run(work, batches)
