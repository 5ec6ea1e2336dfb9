"""One side of a comparison, in a process of its own, so that its memory and allocator are its own.

It reads a request on each line of standard input, trains once, and answers on standard output.
"""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import replace
from typing import Any

import torch
from torch import nn

import clnb
from clnb.book.timing import plain
from clnb.book.timing.measure import clock_for
from clnb.data import Benchmark, Task
from clnb.experiment.setup import Setup


def time_once(
    side: str,
    work: dict[str, Any],
    seed: int,
    method: str = "",
    settings: Mapping[str, Any] = {},
    **runtime_settings: Any,
) -> dict[str, Any]:
    """Train once. The clock covers set-up and training, not loading the data or scoring."""
    setup = Setup.resolve(
        method or work["method"], work["benchmark"], seed, work["settings"] | settings
    )
    device = runtime_settings.pop("device", None)
    runtime = replace(setup, runtime_settings=runtime_settings).runtime(device)
    torch.set_num_threads(runtime.threads)
    benchmark = setup.load(runtime.device)
    tasks = list(benchmark)

    def make() -> Any:
        return setup.method(benchmark, runtime=runtime, **setup.learner_settings)

    train = _training(side, make, tasks, benchmark)
    runtime.wait()
    clock = clock_for(runtime)
    started = clock()
    if side == "clnb":
        with runtime.active():
            model = train()
    else:
        with runtime.cuda_arithmetic() if runtime.device.startswith("cuda") else nullcontext():
            model = train()
    runtime.wait()
    seconds = clock() - started
    row = clnb.evaluate(model, benchmark)
    return {
        "seconds": seconds,
        "accuracy": row[-1] if work["method"] == "ccll" else sum(row) / len(row),
        "flops": getattr(model, "train_flops", 0),
        "peak_bytes": peak_bytes(),
        "precision": runtime.precision,
    }


def _training(
    side: str, make: Callable[[], Any], tasks: list[Task], benchmark: Benchmark
) -> Callable[[], nn.Module]:
    """The function to time, with what must come before it already done."""
    like = make()
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports much of PyTorch
    if side == "avalanche":
        from clnb.book.timing import avalanche_replay

        stream = avalanche_replay.prepare(tasks)
        return lambda: avalanche_replay.train(make(), tasks, stream)
    if like.name == "ccll":
        like.grow(tasks[0].spec)  # a later task's cost does not depend on what the base has learned

    def train() -> nn.Module:
        learner, todo = (like, tasks[1:]) if like.name == "ccll" else (make(), tasks)
        if side == "plain" and like.name == "ccll":
            learner.grow(todo[0].spec)
            plain.plain_ccll_task(learner.to(benchmark.device), todo[0])
            return learner
        if side == "plain":
            learner = plain.PlainCTN(learner, len(tasks), len(tasks[0].labels)).to(benchmark.device)
        for task in todo:
            learner.learn(task)
        return learner

    return train


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "win32":
        import psutil  # ipykernel brings it

        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


if __name__ == "__main__":
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            answer = time_once(**json.loads(line))
        print(json.dumps(answer), flush=True)
