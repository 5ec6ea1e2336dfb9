"""Running a learner's tensor-only update as a CUDA graph, which saves its kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor

from clnb.data import Batch

WARM_UP = 3


class Graph:
    """One update at one set of shapes. Its first calls run as usual, and warm the libraries up."""

    def __init__(self) -> None:
        self.calls = 0
        self.inputs: list[Batch | None] = []

    def run(self, update: Callable[..., Tensor], batches: tuple[Batch | None, ...]) -> Tensor:
        """Make exactly one update on `batches`."""
        self.calls += 1
        if self.calls <= WARM_UP:
            return warm_up(lambda: update(*batches))
        if not self.inputs:
            self.inputs = [
                b and Batch(**{n: v.clone() for n, v in vars(b).items()}) for b in batches
            ]
            self.replay = record(lambda: update(*self.inputs))
        for fixed, batch in zip(self.inputs, batches, strict=True):
            for name, value in vars(batch).items() if batch else ():
                vars(fixed)[name].copy_(value)
        return self.replay().clone()


def warm_up(work: Callable[[], Tensor]) -> Tensor:
    """Do `work` on a side stream, as PyTorch asks of the steps before a capture."""
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        result = work()
    main.wait_stream(side)
    return result


def record(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record the kernels of `work` without running them, and return what replays them."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay
