"""Doing a list of runs whose records are wanted back: here, side by side, or on Slurm."""

import json
import sys
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clnb.data import Benchmark, find_benchmark
from clnb.data.by_path import anchored
from clnb.errors import Diverged, InputError
from clnb.experiment.records import Record, brief
from clnb.experiment.run import execute
from clnb.experiment.setup import Setup, jsonable
from clnb.experiment.source_code import file_of
from clnb.learners import methods
from clnb.plans.reproduce import reproduce
from clnb.plans.results import Results

Wanted = tuple[Any, int, dict[str, Any]]
"""A run: its method, seed and settings."""


@dataclass(frozen=True)
class Performer:
    """Call it with runs, for their records. One that diverges gives `None`."""

    benchmark: str | Benchmark
    results: str | Path | None
    device: str | None
    progress: bool
    workers: dict[str, Any] = field(default_factory=dict)
    """`jobs`, `slurm` and `sbatch`, as `clnb.reproduce` takes them."""

    def __call__(self, runs: list[Wanted]) -> list[Record | None]:
        # One at a time, since each imports a user's file anew, and its hash is of the last import.
        setups = (Setup.resolve(method, self.benchmark, seed, own) for method, seed, own in runs)
        if runs and any(value not in (None, 1, {}) for value in self.workers.values()):
            return self._by_workers(runs, setups)
        return [self._here(setup, f"{n} of {len(runs)}") for n, setup in enumerate(setups, 1)]

    def _here(self, setup: Setup, place: str) -> Record | None:
        try:
            record = self._record(setup)
        except Diverged:
            record = None
        if self.progress:
            stage = "trial" if setup.options.tuning else "test"
            outcome = brief(record) if record else "diverged"
            print(f"{stage} {place}, {setup.method.__name__}: {outcome}", file=sys.stderr)
        return record

    def _record(self, setup: Setup) -> Record:
        if self.results is None:
            return execute(setup, self.device, None, self.progress).record
        store, name = Results(self.results), Results.name(setup.identity())
        with store.lock(name):
            return store.record(name) or store.finish(setup, name, self.device, self.progress)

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


def plan_text(benchmark: str | Benchmark, runs: Sequence[Wanted]) -> str:
    """A plan of these runs. A plan holds only names, so anything else is an error."""
    if not isinstance(benchmark, str):
        raise InputError("A plan cannot hold your own benchmark: it needs one with a name.")
    in_full = _toml(find_benchmark(benchmark).protocol.name)
    groups: dict[tuple[str, str], list[int]] = {}
    for method, seed, settings in runs:
        if any(map(callable, settings.values())):
            raise InputError("A plan cannot hold a network: name it as file.py:function.")
        pairs = (f"{name} = {_toml(value)}" for name, value in jsonable(settings).items())
        groups.setdefault((_path_of(method), ", ".join(pairs)), []).append(seed)
    return "format = 1\n" + "".join(
        f"\n[[run]]\nnotebook = {in_full}\nmethods = [{_toml(method)}]\nseeds = {seeds}\n"
        f"settings = {{ {settings} }}\n"
        for (method, settings), seeds in groups.items()
    )


def _toml(value: Any) -> str:
    if isinstance(value, str) and ".py:" in value:  # a plan's paths count from its own folder
        value = anchored(value, Path())
    elif isinstance(value, str) and value.endswith(".safetensors"):
        value = Path(value).expanduser().resolve().as_posix()
    return json.dumps("null" if value is None else value, ensure_ascii=False)


def _path_of(method: Any) -> str:
    if isinstance(method, str):
        return method
    if method in methods().values():
        return method.name
    if not (file := file_of(method)) or "." in method.__qualname__:
        raise InputError(
            f"A plan cannot hold {method.__name__}: put it in a file, and name it as "
            f"my_file.py:{method.__name__}."
        )
    return f"{file}:{method.__name__}"
