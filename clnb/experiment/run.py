"""The run loop: learn each task, score every task so far, and make a record."""

import importlib
import math
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clnb import metrics
from clnb.data import Benchmark, Task
from clnb.experiment import machine
from clnb.experiment.checkpoint import Checkpoint, Progress
from clnb.experiment.evaluate import score
from clnb.experiment.own_code import file_hash
from clnb.experiment.records import FORMAT, Matrix, Record, write_record
from clnb.experiment.setup import Setup
from clnb.experiment.stream import Stream
from clnb.learners import Learner
from clnb.runtime import Runtime


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run: its record and its trained learner."""

    record: Record
    learner: Learner = field(compare=False)

    @property
    def acc(self) -> float:
        """Average accuracy after the last task, in percent."""
        return self.record["acc"]

    @property
    def fm(self) -> float | None:
        """Average forgetting, in points. A method that trains on all tasks at once has none."""
        return self.record["fm"]

    @property
    def la(self) -> float | None:
        """Average accuracy on each task just after it was learned, in percent."""
        return self.record["la"]

    @property
    def matrix(self) -> Matrix:
        """`[i][j]` is the accuracy on task `j` after task `i`, and `None` where `j > i`."""
        return self.record["matrix"]

    def save(self, path: str | Path) -> None:
        """Write the record as JSON."""
        write_record(self.record, path)

    def __repr__(self) -> str:
        r = self.record
        scores = [f"{n.upper()} {r[n]:.2f}" for n in ("acc", "fm", "la") if r[n] is not None]
        return f"{r['method']} on {r['benchmark']}, seed {r['seed']}: {', '.join(scores)}"


def run(
    method: str | type[Learner],
    benchmark: str | Benchmark,
    seed: int | None = None,
    *,
    device: str | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Train a method on a benchmark, and score it after every task.

    Args:
        method: a name, a `Learner` subclass, or a path such as `"my_file.py:Mine"`.
        benchmark: a name or a `Benchmark`.
        seed: decides the stream, the initialisation and the replay. The default is 0.
        device: `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"`. The default is the best one present.
        checkpoint: a folder to save in as the run goes, and to resume from.
        progress: whether to show a progress bar on standard error.
        settings: any setting of the benchmark, the method or the runtime.
    """
    return execute(Setup.resolve(method, benchmark, seed, settings), device, checkpoint, progress)


def execute(
    setup: Setup,
    device: str | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
) -> Result:
    """`run`, for a run that has been resolved."""
    started = _clocks()
    runtime = Runtime.choose(device, **setup.runtime_settings)
    identity, commit = setup.identity(), machine.commit()
    saves = (
        None if checkpoint is None else Checkpoint(checkpoint, identity, file_hash(setup.method))
    )
    with ExitStack() as stack:
        if saves:
            stack.enter_context(saves.held())
            if began := saves.began():
                setup = setup.as_begun(began)
                identity = saves.identity = setup.identity()
            runtime = saves.runtime(device, setup.runtime_settings)
        stack.enter_context(runtime.active())
        benchmark = setup.load(runtime.device)
        learner = setup.method(benchmark, runtime=runtime, **setup.learner_settings)
        if setup.revision and setup.revision < learner.revision_for(benchmark.name, setup.settings):
            learner.revision = setup.revision
        importlib.import_module(
            "torch._dynamo"
        )  # or the first optimiser would, on training's clock
        title = f"{identity['method']} on {benchmark.name}"
        shown: dict[str, Any] = {"mininterval": 0.5} if progress else {"disable": True}
        bar = stack.enter_context(tqdm(desc=title, leave=False, **shown))
        done = _Loop(learner, benchmark, saves, bar, started).run()
    return Result(_record(setup, identity, learner, done, commit), learner.eval())


class _Loop:
    """Takes a learner through the tasks that it has not finished."""

    def __init__(
        self,
        learner: Learner,
        benchmark: Benchmark,
        saves: Checkpoint | None,
        bar: Any,
        started: tuple[float, float],
    ) -> None:
        self.learner, self.benchmark, self.saves, self.bar = learner, benchmark, saves, bar
        self.done = saves.resume_tasks(learner) if saves else Progress()
        self.clock = started

    def run(self) -> Progress:
        learner, benchmark, tasks = self.learner, self.benchmark, len(self.benchmark)
        for index in range(self.done.tasks, tasks):
            task, last = benchmark[index], index == tasks - 1
            self.bar.n, self.bar.total = index * len(task), tasks * len(task)
            self.bar.set_postfix_str(f"task {index + 1} of {tasks}")
            self._lap()
            self._learn(
                Stream.of(task, self.bar, benchmark.protocol.online and not learner.revisits)
            )
            if last:
                learner.finish()
            self._lap(training=True)
            if last or not learner.joint:
                self._score(index, last)
            self.done.tasks += 1
            self._lap()
            if self.saves:
                self.saves.save_task(learner, self.done)
        return self.done

    def _score(self, index: int, last: bool) -> None:
        benchmark, whole = self.benchmark, self.benchmark.options.scoring == "all"
        first = 0 if whole or last else index
        # Inferring the task can cost a pass for each task, so it waits for the last row.
        without_task = (last and whole) or benchmark.protocol.scenario == "class"
        for name, row in score(self.learner, benchmark, without_task, first).items():
            empty: Matrix = [[None] * len(benchmark) for _ in range(len(benchmark))]
            self.done.rows.setdefault(name, empty)[index][first : index + 1] = row

    def _learn(self, task: Task) -> None:
        learner = self.learner
        if not self.saves or type(learner).learn is not Learner.learn:
            return learner.learn(task)  # a method with its own phases resumes at a task's start
        learner.grow(task.spec)
        learner.begin_task(task)
        first = self.saves.resume_epochs(learner, self.done)
        self.bar.n += first * task.steps
        for epoch in range(first, task.epochs):
            learner.fit_epoch(task, epoch)
            self._lap(training=True)
            if epoch + 1 < task.epochs:
                self.saves.save_epoch(learner, self.done, epoch + 1)
                self._lap()
        learner.end_task(task)

    def _lap(self, training: bool = False) -> None:
        self.learner.runtime.wait()
        before, self.clock = self.clock, _clocks()
        seconds = self.clock[0] - before[0]
        self.done.cpu_seconds += self.clock[1] - before[1]
        self.done.seconds += seconds
        self.done.train_seconds += seconds if training else 0


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def _record(
    setup: Setup, identity: Record, learner: Learner, done: Progress, commit: str | None
) -> Record:
    also = dict(done.rows)
    matrix = also.pop("accuracy")
    scores = {"acc": metrics.acc(matrix), "fm": metrics.fm(matrix), "la": metrics.la(matrix)}
    return {
        "format": FORMAT,
        **identity,
        "changed": setup.changed,
        "scale": setup.scale,
        "revisits": learner.revisits and setup.protocol.online,
        **{
            n: None if math.isnan(s) or (learner.joint and n != "acc") else s
            for n, s in scores.items()
        },
        "matrix": matrix,
        "also": also,
        "seconds": round(done.seconds, 3),
        "train_seconds": round(done.train_seconds, 3),
        "cpu_seconds": round(done.cpu_seconds, 3),
        "train_flops": learner.train_flops,
        "parameters": metrics.parameters(learner),
        "stored_bytes": metrics.stored_bytes(learner),
        "runtime": asdict(learner.runtime),
        "hardware": machine.hardware(learner.runtime.device),
        "versions": machine.versions(),
        "commit": commit,
    }
