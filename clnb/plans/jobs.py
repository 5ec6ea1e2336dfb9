"""Jobs: the share of a plan that one kernel does, here or on a cluster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from clnb.plans.grid import Run
from clnb.plans.kernel import Kernel
from clnb.plans.notebooks import Notebook, shipped_notebooks
from clnb.plans.results import Results

BATCH_SECONDS = 600
DIGITS_SECONDS = 10


@dataclass(frozen=True)
class BenchmarkJob:
    """Runs for one benchmark's notebook: `[method, seed, settings]` under each run's name."""

    results: Results
    benchmark: str
    runs: dict[str, list[Any]]
    device: str | None

    @property
    def name(self) -> str:
        """Its first run's name."""
        return next(iter(self.runs))

    def perform(self, kernel: Kernel) -> None:
        """Do the runs. If one takes its process down, those behind it get another."""
        results = self.results
        left = [name for name in self.runs if not results.record(name)]
        while left:
            before = {name: results.logged(name) for name in left}
            parameters = {"runs": [self.runs[name] for name in left], "device": self.device}
            error = kernel.execute(
                shipped_notebooks()[self.benchmark],
                parameters | {"results_dir": str(results.folder)},
                results.notebook(left[0]),
            )
            if not error or kernel.stopped or error.startswith("RunsFailed"):
                return
            begun = [name for name in left if results.logged(name) > before[name]]
            left = [name for name in left if name not in begun and not results.record(name)]
            if not (begun and left and results.record(begun[-1])):  # else it died between runs
                for name in begun[-1:] or left:
                    results.note(name, f"\nfailed: {error}")
            if not begun:
                return


@dataclass(frozen=True)
class NotebookJob:
    """Any other notebook. It runs in its own folder, and is done once its executed copy exists."""

    results: Results
    notebook: Notebook

    @property
    def name(self) -> str:
        """Names its log and its executed copy."""
        return self.notebook.name

    def perform(self, kernel: Kernel) -> None:
        """Execute the notebook, unless that has been done."""
        notebook, copy = self.notebook, self.results.notebook(self.name)
        if copy.exists():
            return
        where = {"results_dir": str(self.results.folder)} if notebook.takes_results_dir else {}
        shipped = notebook.path in shipped_notebooks().values()
        folder = None if shipped else notebook.path.parent
        self.results.note(self.name, f"started: see {copy.with_suffix('.unfinished.ipynb')}")
        error = kernel.execute(notebook.path, where | notebook.parameters, copy, folder)
        if not kernel.stopped:
            self.results.note(self.name, f"failed: {error}" if error else f"finished: see {copy}")


Job = BenchmarkJob | NotebookJob


def claim_and_perform(job: Job, kernel: Kernel, timeout: float = -1) -> None:
    """Do a job under a lock, so that another plan does not start a kernel for the same one."""
    with job.results.lock(f"{job.name}.job").acquire(timeout=timeout):
        job.perform(kernel)


def pack(
    runs: Mapping[str, Run],
    seconds: Mapping[str, float | None],
    workers: int,
    in_order: bool = False,
) -> list[list[str]]:
    """The runs' names in batches. Short runs share a kernel, which takes seconds to start.

    A run of unknown length gets its own, unless it is on the digits.
    """

    def cost(name: str) -> float:
        digits = runs[name].benchmark.endswith("_digits")
        return seconds[name] or (DIGITS_SECONDS if digits else math.inf)

    benchmarks = list(dict.fromkeys(run.benchmark for run in runs.values()))
    ordered = sorted(
        runs, key=lambda name: 0 if in_order else benchmarks.index(runs[name].benchmark)
    )
    room = min(BATCH_SECONDS, sum(map(cost, runs)) / workers)
    batches: list[list[str]] = []
    for _, names in groupby(ordered, key=lambda name: runs[name].benchmark):
        used = math.inf
        for name in names:
            if used + cost(name) / 2 > room:
                batches.append([])
                used = 0
            batches[-1].append(name)
            used += cost(name)
    return batches
