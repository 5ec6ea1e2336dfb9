"""With `boundaries=false`, the learner takes the whole stream for one task that gains classes.

It gets `grow` and `begin_task` once, never `end_task`, and keeps its optimiser and its rate.
"""

from typing import Any

import torch
from torch import Tensor

from clnb.data import Batch, Label, Task, TaskSpec
from clnb.errors import InputError
from clnb.learners.parts import class_checks
from clnb.memories import Ring


def flow(learner: Any, task: Task) -> None:
    """Pass on a task's batches, with each label on the output that it got when it first came."""
    named = dict(zip(task.spec.outputs, task.labels, strict=True))

    def observe(batch: Batch) -> Tensor:
        labels = [named[output] for output in batch.y.tolist()]
        _make_room(learner, labels, task)
        outputs = dict(zip(learner.specs[0].labels, learner.specs[0].outputs, strict=True))
        y = torch.tensor([outputs[label] for label in labels], device=batch.y.device)
        return learner.observe(batch.replace(y=y, tasks=torch.zeros_like(y)))

    if learner.specs and "optimizer" not in vars(learner):  # it was loaded from a file
        begin(learner, task)
    for epoch in range(task.epochs):
        learner.train().reseed("flow", task.index, epoch)
        learner._observe_epoch(task, epoch, observe)


def begin(learner: Any, task: Task) -> None:
    """`begin_task`, with a task that has no data and one epoch."""
    nothing = task.data.take(torch.arange(0).numpy())
    learner.begin_task(Task(learner.specs[0], nothing, 1, task.batch_size, seed=task.seed))
    for group in learner.optimizer.param_groups:
        group["lr"] = group.get("initial_lr", group["lr"])  # a schedule needs a task's length
    if any(isinstance(part, Ring) for part in learner.modules()):
        raise InputError(
            f"{type(learner).__name__} keeps a Ring for each task, so it cannot run with "
            "boundaries=false. Use clnb.memories.Fixed."
        )


def _make_room(learner: Any, labels: list[Label], task: Task) -> None:
    known = learner.specs[0].labels if learner.specs else []
    every = list(dict.fromkeys([*known, *labels]))
    spec = TaskSpec(0, every, list(range(len(every))))
    if not known:
        learner.grow(spec)
        begin(learner, task)
    elif len(every) > len(known):
        class_checks.guard_optimisers(learner)
        learner.specs[0] = spec
        learner.net.grow(len(every))
        moments = learner.optimizer.state
        learner.optimizer = learner.make_optimizer(learner.parameters())
        learner.optimizer.state.update(
            {w: moments[w] for w in learner.parameters() if w in moments}
        )
        learner._choose_steps(epoch=0)
