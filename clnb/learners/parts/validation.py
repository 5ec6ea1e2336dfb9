"""Choosing among networks with training data alone."""

from torch import nn

from clnb.data import Task
from clnb.errors import InputError
from clnb.models import evaluating


def divide(task: Task, share: float) -> tuple[Task, Task]:
    """`task.hold_out`, for a task that has enough samples for both parts."""
    rest, held = task.hold_out(share)
    if not rest.size:
        raise InputError(
            f"Task {task.index} has {task.size} samples, and none is left to train on once "
            f"{share:.0%} of each class is held out for validation."
        )
    return rest, held


def accuracy(learner: nn.Module, task: Task) -> float:
    """The share of a task's samples whose own logit is the largest."""
    with evaluating(learner):
        hits = [(learner(b.x, b.tasks).argmax(1) == b.y).sum() for b in task.plain()]
    return int(sum(hits)) / task.size
