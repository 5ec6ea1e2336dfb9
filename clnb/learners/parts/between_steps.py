"""Counting the FLOPs that a learner spends outside its steps, such as a Fisher pass or herding."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.utils._python_dispatch import _get_current_dispatch_mode

from clnb.metrics import FlopCounter


class Meter(FlopCounter):
    """Adds what it has counted to a learner's FLOPs whenever it stops."""

    def __init__(self, learner: Any) -> None:
        super().__init__()
        self.learner, self.running = learner, ExitStack()

    def start(self) -> None:
        self.running.enter_context(self.learner.runtime.uncompiled())
        self.running.enter_context(self)

    def stop(self) -> None:
        self.running.close()
        if self.learner._between_flops is not None:
            self.learner._between_flops += self.flops
            self.learner.train_flops += self.flops
        self.flops = 0


@contextmanager
def counted(learner: Any) -> Iterator[None]:
    """Count all of the block's work but its `uncounted` parts."""
    meter = Meter(learner)
    meter.start()
    try:
        yield
    finally:
        meter.stop()


@contextmanager
def uncounted() -> Iterator[None]:
    """For a loop of like steps. Counting slows a step, so such a loop counts one and multiplies."""
    with ExitStack() as stack:
        if isinstance(meter := _get_current_dispatch_mode(), Meter):
            meter.stop()
            stack.callback(meter.start)
        yield
