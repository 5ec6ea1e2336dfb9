"""Doing a list of runs whose records are wanted back: here, side by side, or on Slurm."""

import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clnb.data import Benchmark
from clnb.errors import Diverged, InputError
from clnb.experiment.records import Record, brief
from clnb.experiment.run import execute
from clnb.experiment.setup import Setup
from clnb.plans.comparison import Wanted, plan_text
from clnb.plans.reproduce import reproduce
from clnb.plans.results import Results


def record_of(setup: Setup, results: str | Path | None, device: str | None, bar: bool) -> Record:
    """A run's record. With a folder of `results` it is stored there, and never made twice."""
    if results is None:
        return execute(setup, device, None, bar).record
    store, name = Results(results), Results.name(setup.identity())
    with store.lock(name):
        return store.record(name) or store.finish(setup, name, device, bar)


@dataclass(frozen=True)
class Performer:
    """Call it with runs, for their records. One that diverges gives `None`."""

    benchmark: str | Benchmark
    results: str | Path | None
    device: str | None
    progress: bool
    workers: dict[str, Any]
    """`jobs`, `slurm` and `sbatch`, as `clnb.reproduce` takes them."""

    def __call__(self, runs: list[Wanted]) -> list[Record | None]:
        # One at a time, since each imports a user's file anew, and its hash is of the last import.
        setups = (Setup.resolve(method, self.benchmark, seed, own) for method, seed, own in runs)
        if runs and any(value not in (None, 1, {}) for value in self.workers.values()):
            return self._by_workers(runs, setups)
        return [self._here(setup, f"{n} of {len(runs)}") for n, setup in enumerate(setups, 1)]

    def _here(self, setup: Setup, place: str) -> Record | None:
        try:
            record = record_of(setup, self.results, self.device, self.progress)
        except Diverged:
            record = None
        if self.progress:
            stage = "trial" if setup.options.tuning else "test"
            outcome = brief(record) if record else "diverged"
            print(f"{stage} {place}, {setup.method.__name__}: {outcome}", file=sys.stderr)
        return record

    def _by_workers(self, runs: list[Wanted], setups: Iterable[Setup]) -> list[Record | None]:
        if self.results is None:
            raise InputError("jobs and slurm need a folder of results.")
        with tempfile.TemporaryDirectory() as folder:
            plan = Path(folder, "stage.toml")
            plan.write_text(plan_text(self.benchmark, runs), encoding="utf-8")
            summary = reproduce(
                plan, self.results, device=self.device, progress=self.progress, **self.workers
            )
        for item in summary.failed:
            if not item.reason.startswith(Diverged.__name__):
                raise InputError(f"{item} failed: {item.reason} See {item.log}")
        return [Results(self.results).record(Results.name(setup.identity())) for setup in setups]
