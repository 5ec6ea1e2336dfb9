"""Running a learner's tensor-only work as a CUDA graph, which saves its kernel launches."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from clnb.data import Batch

WARM_UP = 1


class Graph:
    """One piece of work at one set of shapes. Its first call runs as usual, as a warm-up."""

    def __init__(self) -> None:
        self.replay: Any = None
        self.expire()

    def expire(self) -> None:
        """Record it anew, since a graph holds the Python numbers that it was recorded with."""
        self.calls = 0
        self.inputs: list[Batch | None] = []

    def run(self, work: Callable[..., Any], batches: tuple[Batch | None, ...]) -> Any:
        """Do `work` exactly once on `batches`."""
        self.calls += 1
        if self.calls <= WARM_UP:
            return warm_up(lambda: work(*batches))
        if not self.inputs:
            self.inputs = [
                b and Batch(**{n: v.clone() for n, v in vars(b).items()}) for b in batches
            ]
            self.replay = record(lambda: work(*self.inputs), self.replay)
        for fixed, batch in zip(self.inputs, batches, strict=True):
            for name, value in vars(batch).items() if batch else ():
                vars(fixed)[name].copy_(value)
        return tree_map(Tensor.clone, self.replay())


@cache
def _side_stream(device: int) -> Any:
    return torch.cuda.Stream(device)


def warm_up(work: Callable[[], Any]) -> Any:
    """Do `work` on a side stream, as PyTorch asks of a capture and of the step before it."""
    main, side = torch.cuda.current_stream(), _side_stream(torch.cuda.current_device())
    side.wait_stream(main)
    with torch.cuda.stream(side):
        result = work()
    main.wait_stream(side)
    return result


class Recording:
    """The kernels of `work`, recorded without running them. A call replays them."""

    def __init__(self, work: Callable[[], Any], replaces: "Recording | None") -> None:
        self.graph = torch.cuda.CUDAGraph()
        if replaces:  # taking over its memory is far quicker than asking the driver for more
            replaces.result = None
        else:
            torch.cuda.empty_cache()
        self.graph.capture_begin(replaces.graph.pool() if replaces else None)
        try:
            self.result: Any = work()
        finally:
            self.graph.capture_end()

    def __call__(self) -> Any:
        self.graph.replay()
        return self.result


def record(work: Callable[[], Any], replaces: Recording | None) -> Callable[[], Any]:
    """What replays the kernels of `work`."""
    return warm_up(lambda: Recording(work, replaces))
