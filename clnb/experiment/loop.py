"""The loop over a run's tasks. It listens to the learner's own loop over epochs and steps."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from clnb import tally
from clnb.data import Benchmark, Task
from clnb.experiment import curves
from clnb.experiment.checkpoint import Checkpoint, Progress
from clnb.experiment.evaluate import answers, rows_of
from clnb.experiment.records import Matrix
from clnb.experiment.stream import Stream
from clnb.learners import Learner
from clnb.learners.parts import between_steps, task_intake
from clnb.learners.parts.monitor import Monitor


class Step(NamedTuple):
    """What `on_step` is told after each batch. The three numbers count from 0."""

    learner: Learner
    task: int
    epoch: int
    step: int
    loss: Tensor


def clocks() -> tuple[float, float]:
    """The wall clock and the processor's."""
    return time.perf_counter(), time.process_time()


class Loop(Monitor):
    """Takes a learner through the tasks that it has not finished."""

    def __init__(
        self,
        learner: Learner,
        benchmark: Benchmark,
        saves: Checkpoint | None,
        bar: Any,
        started: tuple[float, float],
        on_step: Callable[[Step], object] | None = None,
        tensorboard: str | Path | None = None,
    ) -> None:
        self.learner, self.benchmark, self.saves, self.bar = learner, benchmark, saves, bar
        self.done = saves.resume_tasks(learner, benchmark) if saves else Progress()
        self.clock, self.on_step = started, on_step
        self.phases = 0  # the calls of `fit` within the current task
        self.counts: Counter[str] = Counter()
        self.board = None
        if tensorboard is not None:
            batches = self.done.work.get("batches", 0)
            self.board = curves.Board(Path(tensorboard).expanduser(), batches)

    def run(self) -> Progress:
        """Learn and score each task, and return what was measured."""
        self.learner._monitor = self
        for index in range(self.done.tasks, len(self.benchmark)):
            last = index == len(self.benchmark) - 1
            self._learn(self.benchmark[index], last)
            if last or not self.learner.joint:
                self._score(index, last)
            self.done.tasks += 1
            self._lap()
            if self.saves:
                self.saves.save_task(self.learner, self.done)
        self.learner._monitor = Monitor()
        if self.board:
            self.board.writer.close()
        return self.done

    def epochs(self, task: Task, trains: nn.Module | None) -> Iterator[int]:
        phase, self.phases = self.phases, self.phases + 1
        if not self.saves or trains is None:
            yield from range(task.epochs)
            return
        self._lap(training=True)
        first = self.saves.resume_epochs(self.learner, self.done, phase, trains)
        self.bar.n += first * task.steps
        kind = type(self.learner)  # after the only phase, the task's own save comes next
        one_phase = (kind.learn, kind.train_on) == (Learner.learn, Learner.train_on)
        for epoch in range(first, task.epochs):
            yield epoch
            self._lap(training=True)
            if epoch + 1 < task.epochs or not one_phase:
                self.saves.save_epoch(self.learner, self.done, epoch + 1, phase, trains)
                self._lap()

    def stepped(self, task: Task, epoch: int, step: int, loss: Tensor) -> None:
        batches = self.done.work["batches"] = self.done.work.get("batches", 0) + 1
        if self.board and loss is not None:
            self.board.add_figure("loss", loss, batches)
        if (every := self.benchmark.options.eval_every) and batches % every == 0:
            self._lap(training=True)
            self._add_point(task.index, curves.point(self.learner, self.benchmark, task.index))
            self._lap()
        if self.on_step:
            self._lap(training=True)
            with self.learner.runtime.own_random_state():  # training draws the same regardless
                self.on_step(Step(self.learner, task.index, epoch, step, loss))
            self._lap()

    def logged(self, name: str, value: Tensor | float) -> None:
        if self.board:  # it belongs to the batch that is being observed
            self.board.add_figure(name, value, self.done.work.get("batches", 0) + 1)

    def _learn(self, task: Task, last: bool) -> None:
        learner, tasks = self.learner, len(self.benchmark)
        sizes = self.benchmark.sizes  # making every task only to count its steps would copy it
        steps = [len(task) * size // sizes[task.index] for size in sizes]
        self.bar.n, self.bar.total, self.phases = sum(steps[: task.index]), sum(steps), 0
        self.bar.set_postfix_str(f"task {task.index + 1} of {tasks}")
        self._lap()
        once = learner.protocol.online and not learner.revisits
        with tally.counting() as self.counts:
            with task_intake.taking(learner, Stream.of(task, self.bar, once)) as stream:
                learner.learn(stream)
            if last:
                with between_steps.counted(learner):
                    learner.finish()
        self._lap(training=True)

    def _score(self, index: int, last: bool) -> None:
        benchmark, whole = self.benchmark, self.benchmark.options.scoring == "all"
        first = 0 if whole or last else index
        # Inferring the task can cost a pass for each task, so it waits for the last row.
        without_task = (last and whole) or benchmark.protocol.scenario == "class"
        rows = rows_of(answers(self.learner, benchmark, without_task, slice(first, index + 1)))
        for name, row in rows.items():
            empty: Matrix = [[None] * len(benchmark) for _ in range(len(benchmark))]
            self.done.rows.setdefault(name, empty)[index][first : index + 1] = row
        if benchmark.options.eval_every or self.board:
            among_all = benchmark.protocol.scenario == "class"
            row = rows["task_unknown" if among_all and "task_unknown" in rows else "accuracy"]
            self._add_point(index, curves.point(self.learner, benchmark, index) if first else row)
        looks_ahead = benchmark.options.eval_every and not last
        if looks_ahead and curves.can_look_ahead(self.learner, benchmark):
            self.done.ahead.append(curves.ahead(self.learner, benchmark, index))

    def _add_point(self, task: int, accuracy: list[float]) -> None:
        step, points = self.done.work.get("batches", 0), self.done.curves
        again = points.get("steps", [])[-1:] == [step] and points["tasks"][-1] == task
        for name, value in {"steps": step, "tasks": task, "accuracy": accuracy}.items():
            if again:  # the task's end comes after its last batch, and has the last word
                points[name].pop()
            points.setdefault(name, []).append(value)
        if self.board:
            among_all = self.benchmark.protocol.scenario == "class"
            self.board.add(step, accuracy, self.benchmark.test_sizes if among_all else None)

    def _lap(self, training: bool = False) -> None:
        self.learner.runtime.wait()
        for name in list(self.counts):
            self.done.work[name] = self.done.work.get(name, 0) + self.counts.pop(name)
        before, self.clock = self.clock, clocks()
        seconds = self.clock[0] - before[0]
        self.done.cpu_seconds += self.clock[1] - before[1]
        self.done.seconds += seconds
        self.done.train_seconds += seconds if training else 0
