"""One run: set it up, take the learner through its tasks, and make a record."""

import importlib
import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clnb import metrics, upgrade
from clnb.data import Benchmark
from clnb.experiment import curves, holdings, machine
from clnb.experiment.checkpoint import Checkpoint, Progress
from clnb.experiment.loop import Loop, Step, clocks
from clnb.experiment.records import (
    FORMAT,
    Matrix,
    Record,
    headline,
    incremental_accuracy,
    scenario_matrix,
    weights,
    write_record,
)
from clnb.experiment.setup import Setup
from clnb.learners import Learner


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run: its record and its trained learner."""

    record: Record
    learner: Learner = field(compare=False)

    @property
    def acc(self) -> float:
        """Average accuracy after the last task, in percent, with the task known."""
        return self.record["acc"]

    @property
    def score(self) -> float:
        """The scenario's own accuracy: among all classes under `scenario=class`, else `acc`."""
        return headline(self.record)

    @property
    def incremental_accuracy(self) -> float | None:
        """The mean of `score` after each task, the first included. It needs `scoring=all`."""
        return incremental_accuracy(self.record)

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

    @property
    def curves(self) -> dict[str, list[Any]] | None:
        """With `eval_every`: the `steps`, `tasks` and `accuracy` of each point in the stream."""
        return self.record.get("curves")

    def save(self, path: str | Path) -> None:
        """Write the record as JSON."""
        write_record(self.record, path)

    def __repr__(self) -> str:
        r = self.record
        scores = [f"{n.upper()} {r[n]:.2f}" for n in ("acc", "fm", "la") if r[n] is not None]
        if (matrix := scenario_matrix(r)) is not r["matrix"]:
            forgetting = "" if math.isnan(lost := metrics.fm(matrix)) else f", FM {lost:.2f}"
            scores[0] = f"among all classes {self.score:.2f}{forgetting}; task known, {scores[0]}"
        if self.curves:
            names = ("anytime_accuracy", "worst_case_accuracy", "stability_gap")
            scores[-1] += "; " + ", ".join(f"{n.replace('_', ' ')} {r[n]:.2f}" for n in names)
        return f"{r['method']} on {r['benchmark']}, seed {r['seed']}: {', '.join(scores)}"


def run(
    method: str | type[Learner],
    benchmark: str | Benchmark,
    seed: int | None = None,
    *,
    device: str | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
    on_step: Callable[[Step], object] | None = None,
    tensorboard: str | Path | None = None,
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
        on_step: called after each batch with a `Step`: the learner, task, epoch, step and loss.
        tensorboard: a folder for TensorBoard, which gets the loss and each score as the run goes.
        settings: any setting of the benchmark, the method or the runtime.
    """
    setup = Setup.resolve(method, benchmark, seed, settings)
    return execute(setup, device, checkpoint, progress, on_step, tensorboard)


def execute(
    setup: Setup,
    device: str | None = None,
    checkpoint: str | Path | None = None,
    progress: bool = True,
    on_step: Callable[[Step], object] | None = None,
    tensorboard: str | Path | None = None,
) -> Result:
    """`run`, for a run that has been resolved."""
    started = clocks()
    runtime, commit = setup.runtime(device), machine.commit()
    saves = None if checkpoint is None else Checkpoint(checkpoint, setup)
    with ExitStack() as stack:
        if saves:
            stack.enter_context(saves.held())
            setup, runtime = saves.as_begun(device)
        identity = saves.identity if saves else setup.identity()
        stack.enter_context(runtime.active())
        benchmark = setup.load(runtime.device)
        if saves and saves.protocol:
            benchmark.protocol = upgrade.resumed_protocol(benchmark.protocol, saves.protocol)
        learner = setup.method(benchmark, runtime=runtime, **setup.learner_settings)
        # The first optimiser would import this, on training's clock.
        importlib.import_module("torch._dynamo")
        title = f"{identity['method']} on {benchmark.name}"
        pause = float(os.environ.get("TQDM_MININTERVAL", 0.5))  # a plan's workers set it
        shown: dict[str, Any] = {"mininterval": pause} if progress else {"disable": True}
        bar = stack.enter_context(tqdm(desc=title, leave=False, **shown))
        shared = machine.card_is_shared(runtime.device)
        done = Loop(learner, benchmark, saves, bar, started, on_step, tensorboard).run()
        record = _record(setup, identity, learner, done, benchmark.test_sizes) | {"commit": commit}
        if shared or machine.card_is_shared(runtime.device):
            record["shared_card"] = True
        if setup.options.eval_every:
            record |= curves.summary(done.curves, done.ahead, learner, benchmark, weights(record))
    return Result(record, learner.eval())


def _record(
    setup: Setup, identity: Record, learner: Learner, done: Progress, test_sizes: list[int]
) -> Record:
    also = dict(done.rows)
    matrix = also.pop("accuracy")
    scores = {"acc": metrics.acc(matrix), "fm": metrics.fm(matrix), "la": metrics.la(matrix)}
    measured = {"matrix": matrix, "also": also, "test_sizes": test_sizes}
    today = upgrade.revision(setup.method, setup.protocol.name, setup.settings)
    between = learner._between_flops
    return {
        "format": FORMAT,
        **identity,
        **({"finished_under_revision": today} if today != identity["revision"] else {}),
        "changed": setup.changed,
        "scale": setup.scale,
        "revisits": learner.revisits and setup.protocol.online,
        **{
            n: None if math.isnan(s) or (learner.joint and n != "acc") else s
            for n, s in scores.items()
        },
        "score": headline(identity | measured),
        "incremental_accuracy": incremental_accuracy(identity | measured),
        **measured,
        "seconds": round(done.seconds, 3),
        "train_seconds": round(done.train_seconds, 3),
        "cpu_seconds": round(done.cpu_seconds, 3),
        "train_flops": learner.train_flops,
        **({} if between is None else {"between_flops": between}),
        **{name: done.work.get(name, 0) for name in ("batches", "updates", "replayed")},
        **_cache_use(learner),
        "parameters": metrics.parameters(learner),
        "stored_bytes": metrics.stored_bytes(learner) + holdings.loose_bytes(learner),
        "stored_samples": holdings.stored_samples(learner),
        "runtime": asdict(learner.runtime),
        "hardware": machine.hardware(learner.runtime.device),
        "versions": machine.versions(),
    }


def _cache_use(learner: Learner) -> Record:
    """A frozen network's work is in no FLOP count, and in the seconds only if `computed`."""
    images, computed = learner._cache_use
    use = {"served": images - computed, "computed": computed}
    return {"cached_features": use} if images else {}
