"""Scoring during the stream, in a way that training cannot notice."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from clnb import metrics, tally
from clnb.data import Benchmark
from clnb.experiment.evaluate import answers, evaluate, rows_of
from clnb.extras import require
from clnb.learners import Learner
from clnb.models import Network


@contextmanager
def unnoticed(learner: Learner) -> Iterator[None]:
    """Whatever the block draws or spends, training goes on as if it had not."""
    state, flops = deepcopy(learner.rng.bit_generator.state), learner.train_flops
    with learner.runtime.own_random_state(), tally.counting():
        yield
    learner.rng.bit_generator.state, learner.train_flops = state, flops


def point(learner: Learner, benchmark: Benchmark, task: int) -> list[float]:
    """The scenario's accuracy on each task up to this one."""
    among_all = benchmark.protocol.scenario == "class"
    with unnoticed(learner):
        learner.prepare_to_answer()
        rows = rows_of(answers(learner, benchmark, among_all, slice(task + 1)))
    return rows.get("task_unknown", rows["accuracy"]) if among_all else rows["accuracy"]


def can_look_ahead(learner: Learner, benchmark: Benchmark) -> bool:
    """A task can be scored before it is learned only if it brings no output of its own."""
    same = all(spec.outputs == benchmark.specs[0].outputs for spec in benchmark.specs)
    known = learner.protocol.shared_head and learner.protocol.boundaries and not learner.joint
    return same and known and len(benchmark) > 1


def ahead(learner: Learner, benchmark: Benchmark, task: int) -> float:
    """The accuracy on the task after this one, answered as this one."""
    with unnoticed(learner):
        said = answers(_AsTask(learner, task), benchmark, False, slice(task + 1, task + 2))
    return rows_of(said)["accuracy"][0]


class _AsTask(torch.nn.Module):
    def __init__(self, learner: Learner, task: int) -> None:
        super().__init__()
        self.learner, self.task = learner, task

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.learner.scores(x, self.task)


def summary(
    curves: dict[str, Any],
    before: list[float],
    learner: Learner,
    benchmark: Benchmark,
    sizes: list[int] | None,
) -> dict[str, Any]:
    """What a record says of a run with `eval_every`."""
    found = {
        "anytime_accuracy": metrics.anytime_accuracy(curves, sizes),
        "worst_case_accuracy": metrics.worst_case_accuracy(curves, sizes),
        "stability_gap": metrics.stability_gap(curves, sizes),
    }
    if before:
        with unnoticed(learner):
            learner.reseed("untrained")
            untrained = Network(learner.make_backbone(), shared_head=True)
            untrained.grow(len(benchmark.specs[0].outputs))
        chance = evaluate(untrained.to(learner.runtime.device), benchmark)
        matrix = [[accuracy] * len(benchmark) for accuracy in (*before, 0.0)]
        found["fwt"] = metrics.fwt(matrix, chance)
    return found | {"curves": curves}


class Board:
    """Writes each point to TensorBoard as it is scored."""

    def __init__(self, folder: Any, first_step: int) -> None:
        require("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run scores again whatever came after its checkpoint.
        self.writer = SummaryWriter(str(folder), purge_step=first_step + 1)

    def add(self, step: int, accuracy: list[float], sizes: list[int] | None) -> None:
        """One point."""
        self.writer.add_scalar("accuracy/mean", metrics.mean_accuracy(accuracy, sizes), step)
        for task, value in enumerate(accuracy):
            self.writer.add_scalar(f"accuracy/task_{task}", value, step)
        self.writer.flush()

    def add_figure(self, name: str, value: torch.Tensor | float, step: int) -> None:
        """The loss, or a figure that the method logs."""
        self.writer.add_scalar(name, torch.as_tensor(value).detach().float().mean().item(), step)
