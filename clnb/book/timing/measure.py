"""The measurements of the speed chapter."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

import clnb
from clnb.data import Benchmark
from clnb.experiment import machine
from clnb.files import atomic
from clnb.runtime import Runtime

FORMAT = 1


def clock_for(runtime: Runtime) -> Callable[[], float]:
    """One thread is timed by the processor's clock, which stops while other programs run."""
    alone = runtime.device == "cpu" and runtime.threads == 1
    return time.process_time if alone else time.perf_counter


def compare(
    work: dict[str, Any], sides: dict[str, dict[str, Any]], repeats: int, avalanche: str = ""
) -> dict[str, Any]:
    """Time each side on one piece of work, in turns, so that a busy moment hits them alike.

    `work` has `method`, `benchmark` and `settings`. Each side has `side` (`clnb`, `plain` or
    `avalanche`), any runtime settings, and perhaps a `method` or further `settings` of its own.
    `avalanche` is the path of that environment's Python.
    """
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in sides}
    with ExitStack() as stack:
        workers: dict[str, Any] = {}
        # An empty cache, so that a side which compiles pays for it.
        cold = os.environ | {"TORCHINDUCTOR_CACHE_DIR": stack.enter_context(TemporaryDirectory())}
        for name, side in sides.items():
            python = avalanche if side["side"] == "avalanche" else sys.executable
            command = [python, "-W", "ignore", "-m", "clnb.book.timing.worker"]
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            workers[name] = stack.enter_context(
                subprocess.Popen(command, text=True, env=cold, **pipes)
            )
        for seed in range(repeats):
            for name, worker in workers.items():
                request = sides[name] | {"work": work, "seed": seed}
                print(json.dumps(request), file=worker.stdin, flush=True)
                if not (answer := worker.stdout.readline()):
                    raise RuntimeError(f"The {name} side failed: its error is above.")
                runs[name].append(json.loads(answer))
    return work | {"sides": {name: sides[name] | {"runs": runs[name]} for name in sides}}


def matmul_rate(runtime: Runtime) -> float:
    """The best FLOPs a second that a large float32 matrix product reaches, by either library.

    On some processors oneDNN's kernel is twice as fast as the one that `torch.mm` calls.
    """
    size, clock = 1536 if runtime.device == "cpu" else 8192, clock_for(runtime)
    with runtime.active():
        a, seconds = torch.randn(size, size, device=runtime.device), []
        products = [lambda: a @ a]
        if runtime.device == "cpu" and torch.backends.mkldnn.is_available():
            products.append(lambda: torch.ops.mkldnn._linear_pointwise(a, a, None, "none", [], ""))
        for product in 10 * products:
            runtime.wait()
            started = clock()
            product()
            runtime.wait()
            seconds.append(clock() - started)
    return 2 * size**3 / min(seconds)


def step_seconds(
    method: str, tasks: tuple[int, ...], runtime: Runtime, steps: int, **settings: Any
) -> dict[str, float]:
    """The median time of a step at each of these task counts, with full memories, in turns."""
    digits, clock = clnb.data.mnist.digits().train, clock_for(runtime)
    pairs = list(zip(digits.images[:300], digits.labels[:300], strict=True))
    groups = [[digit % 10 for digit in range(t, t + 5)] for t in range(max(tasks))]
    benchmark = Benchmark.from_dataset(pairs, pairs, groups).configure(device=runtime.device)
    with runtime.active():
        learners = [_at_task(method, benchmark, count, runtime, settings) for count in tasks]
        seconds: list[list[float]] = [[] for _ in tasks]
        for step in range(steps):
            for (learner, batches), times in zip(learners, seconds, strict=True):
                started = clock()
                learner.observe(batches[step % len(batches)])
                runtime.wait()
                times.append(clock() - started)
    return {str(n): statistics.median(times) for n, times in zip(tasks, seconds, strict=True)}


def _at_task(
    method: str, benchmark: Benchmark, count: int, runtime: Runtime, settings: dict[str, Any]
) -> tuple[Any, list[clnb.Batch]]:
    """A learner at its `count`th task. Earlier tasks fill its memories and are not trained on."""
    learner = clnb.learners.find_method(method)(benchmark, runtime=runtime, **settings)
    memory = getattr(learner, "memories", None) or getattr(learner, "episodic", None)
    for task in list(benchmark)[: count - 1]:
        learner.grow(task.spec)
        if memory is not None:
            learner.begin_task(task)
            for batch in task:
                memory.add(batch)
            learner.end_task(task)
    task = benchmark[count - 1]
    learner.grow(task.spec)
    learner.begin_task(task)
    return learner, [batch for batch in task if len(batch) == task.batch_size]


def describe(runtime: Runtime) -> dict[str, Any]:
    """The start of a speed record: its format, and the machine with its matrix-product rate."""
    return {
        "format": FORMAT,
        "hardware": machine.hardware(runtime.device),
        "runtime": asdict(runtime),
        "versions": machine.versions(),
        "commit": machine.commit(),
        "clock": clock_for(runtime).__name__,
        "matmul_flops": matmul_rate(runtime),
    }


def write(record: dict[str, Any], folder: Path, part: str = "") -> None:
    """Store a speed record under a results folder, in place of the last for its kind of device."""
    device = torch.device(record["runtime"]["device"]).type
    with atomic(folder / "_speed" / part / f"{device}.json") as file:
        file.write_text(json.dumps(record, indent=1) + "\n")


def read(folder: Path, part: str = "") -> list[dict[str, Any]]:
    """The speed records under a results folder, one for each kind of device."""
    paths = sorted((folder / "_speed" / part).glob("*.json"))
    return [json.loads(path.read_bytes()) for path in paths]
