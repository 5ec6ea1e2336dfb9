"""What a benchmark notebook does with its parameters: it runs what has no record yet."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import Timeout

from clnb.experiment.records import Record, brief, run_key
from clnb.files import DEFAULT_FOLDER
from clnb.plans.grid import Run, expand
from clnb.plans.results import Results

SMOKE = {"tasks": 2, "epochs": 1, "fraction": 0.1}


class RunsFailed(RuntimeError):
    """Some of a notebook's runs did not finish. Each has a log."""


@dataclass(frozen=True)
class Sweep:
    """The records of the runs that were asked for, and a message for each that failed."""

    folder: Path | None
    """`None` stands for the published results."""
    records: list[Record] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def check(self) -> None:
        """Raise if a run failed, so that papermill's exit code tells of it."""
        if self.failures:
            raise RunsFailed("\n".join(self.failures))


def run_missing(
    benchmark: str,
    methods: str | Sequence[str] = (),
    seeds: int | Sequence[int] = (0,),
    settings: dict[str, Any] | Sequence[dict[str, Any]] | None = None,
    results_dir: str | Path | None = None,
    *,
    device: str | None = None,
    runs: Sequence[Sequence[Any]] = (),
    smoke: bool = False,
) -> Sweep:
    """Run each method on each seed, unless its record exists. A failure stops no other run.

    Args:
        benchmark: a benchmark's name.
        methods: names, or paths such as `"my_file.py:Mine"`. With none, nothing is run.
        seeds: a seed, or a list of them.
        settings: settings for every method, or a list of such sets to run in turn.
        results_dir: the folder of records. The default is `runs`.
        device: as in `clnb.run`.
        runs: further runs, each `[method, seed, settings]`.
        smoke: whether to cut each run to two short tasks.
    """
    wanted = [Run(method, benchmark, seed, own) for method, seed, own in runs]
    if methods:
        wanted += expand(
            benchmark, methods, [seeds] if isinstance(seeds, int) else seeds, settings or {}
        )
    if not wanted and results_dir is None:
        return Sweep(None)
    wanted = [replace(run, settings=run.settings | SMOKE) if smoke else run for run in wanted]
    wanted = list({run.key: run for run in wanted}.values())  # which checks them all first
    results = Results(DEFAULT_FOLDER if results_dir is None else str(results_dir))
    sweep, stored = Sweep(results.folder), results.by_key()
    queue = deque((run, False) for run in wanted)
    while queue:
        run, wait = queue.popleft()
        identity = run.resolve().identity()
        name = results.name(identity)
        try:
            with results.lock(name).acquire(timeout=-1 if wait else 0):
                record = stored.get(run_key(identity)) or results.record(name)
                outcome = record or results.attempt(run, name, device, progress=False)
        except Timeout:
            queue.append((run, True))  # another process has it: come back after the rest
            continue
        if isinstance(outcome, str):
            sweep.failures.append(f"{run}: {outcome} See {results.log(name)}")
            print(f"{run}: failed")
        else:
            sweep.records.append(outcome)
            print(f"{run}: {brief(outcome)}{' (already done)' if record else ''}")
    return sweep
