"""Each feature on a small and a large input. A function prepares, and returns the work to time.

PyTorch is not imported here, so that the first feature pays for it, as a user does.
"""

import json
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import clnb

STREAM = f"{Path(__file__).as_posix()}:stream"


def stream() -> Any:
    """80 tasks of two classes of noise, so small that the machinery shows and not the training."""
    import torch

    images = torch.rand(160 * 60, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    pairs = [(image, number % 160) for number, image in enumerate(images)]
    return clnb.Benchmark.from_dataset(pairs[: 160 * 10], pairs[160 * 10 :], 80, backbone="mlp")


class Work(NamedTuple):
    """One piece of work as a call, and as the arguments of `clnb` if a command does it."""

    call: Callable[[], object]
    command: str = ""


def _run(**settings: Any) -> Work:
    flags = [f"--{n} {v}" if n == "checkpoint" else f"--set {n}={v}" for n, v in settings.items()]
    return Work(
        lambda: clnb.run("er", STREAM, **settings),
        f"run er {shlex.quote(STREAM)} {' '.join(flags)}",
    )


def _resuming(tasks: int) -> Work:
    work = _run(tasks=tasks, scoring="ends", checkpoint="saved")
    work.call()
    return work


def _saving(tasks: int) -> Work:
    learner = clnb.run("er", STREAM, tasks=tasks, scoring="ends").learner

    def save_and_load() -> object:
        clnb.save(learner, "learner")
        return clnb.load("learner")

    return Work(save_and_load)


def _records(count: int) -> list[Any]:
    """Five seeds each of many rates."""
    record = clnb.run("er", STREAM, tasks=10).record
    rates = [{"lr": 1 / (2 + number // 5)} for number in range(count)]
    return [
        record | {"seed": number % 5, "settings": record["settings"] | rate, "changed": rate}
        for number, rate in enumerate(rates)
    ]


def _loading(count: int) -> Work:
    for number, record in enumerate(_records(count)):
        Path(f"{number}.json").write_text(json.dumps(record))
    return Work(partial(clnb.report.load, "."))


def _comparing(seeds: int) -> Work:
    return Work(
        lambda: clnb.compare("er", STREAM, "finetune", seeds=seeds, trials=2, tasks=2),
        f"compare er {shlex.quote(STREAM)} --against finetune --seeds {seeds} --trials 2 "
        "--set tasks=2",
    )


def _planning(runs: int, dry_run: bool = False) -> Work:
    entry = f'notebook = "{STREAM}"\nmethods = ["er"]\nseeds = {list(range(runs))}'
    Path("plan.toml").write_text(f"format = 1\n[[run]]\n{entry}\nsettings = {{ tasks = 1 }}\n")
    command = "reproduce plan.toml --dry-run" if dry_run else "reproduce plan.toml"
    return Work(lambda: clnb.reproduce("plan.toml", dry_run=dry_run), command)


def _growing(weeks: int) -> Work:
    import numpy as np

    vectors = np.random.default_rng(0).normal(size=(weeks, 100, 384))

    def grow() -> object:
        classifier = clnb.lifelong.GrowingClassifier()
        for week, x in enumerate(vectors):
            classifier.partial_fit(x, 10 * week + np.arange(100) % 10)
        return classifier.predict(vectors[0])

    return Work(grow)


class Feature(NamedTuple):
    """`prepare(size)` runs in an empty folder. The work that it needs grows as `size ** power`."""

    prepare: Callable[[int], Work]
    sizes: tuple[int, ...]
    unit: str
    power: int = 1


FEATURES = {
    "Start-up, to a first run": Feature(lambda n: _run(tasks=n), (1,), "task"),
    "A run, scored at its ends": Feature(
        lambda n: _run(tasks=n, scoring="ends"), (10, 80), "tasks"
    ),
    "Scoring after every task": Feature(lambda n: _run(tasks=n), (10, 40), "tasks", 2),
    "`eval_every=1`": Feature(lambda n: _run(tasks=n, eval_every=1), (5, 20), "tasks", 2),
    "A run with checkpoints": Feature(
        lambda n: _run(tasks=n, scoring="ends", checkpoint="saved"), (10, 80), "tasks"
    ),
    "Resuming": Feature(_resuming, (10, 80), "tasks"),
    "Saving and loading": Feature(_saving, (10, 80), "tasks"),
    "Loading records": Feature(_loading, (100, 1000), "records"),
    "A table": Feature(
        lambda n: Work(partial(clnb.report.table, _records(n))), (100, 1000), "records"
    ),
    "`compare`": Feature(_comparing, (2, 8), "seeds"),
    "A plan of short runs": Feature(_planning, (2, 16), "runs"),
    "A plan's dry run": Feature(partial(_planning, dry_run=True), (100, 1000), "runs"),
    "`GrowingClassifier`": Feature(_growing, (2, 8), "batches"),
}
