"""How a learner's loop reports to whoever runs it. Methods never see this."""

from collections.abc import Iterable

from torch import Tensor, nn

from clnb.data import Task


class Monitor:
    """Outside `clnb.run`, nobody listens."""

    def epochs(self, task: Task, trains: nn.Module | None) -> Iterable[int]:
        """The epochs that one call of `fit` has still to train. Each is done at the next's turn."""
        return range(task.epochs)

    def stepped(self, task: Task, epoch: int, step: int, loss: Tensor) -> None:
        """A batch has been observed."""

    def logged(self, name: str, value: Tensor | float) -> None:
        """The method has a figure to show."""

    def __deepcopy__(self, memo: object) -> "Monitor":
        return Monitor()  # a copy of a learner is no part of the run
