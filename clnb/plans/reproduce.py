"""Running a plan: find what has no record, hand it to notebooks, and sum up."""

import importlib.util
import math
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from clnb.data import find_benchmark
from clnb.errors import InputError
from clnb.experiment.records import key_on_any_data, published_folder, read_folder, run_key
from clnb.plans import time_limit as limits
from clnb.plans.estimate import Timings
from clnb.plans.grid import Run
from clnb.plans.plan import Plan, read_plan
from clnb.plans.results import DEFAULT_FOLDER, Results
from clnb.plans.summary import Item, Summary
from clnb.runtime import Runtime
from clnb.settings import Count, checked


def reproduce(
    plan: str | Path,
    results: str | Path = DEFAULT_FOLDER,
    *,
    jobs: int | None = None,
    slurm: str | None = None,
    sbatch: Mapping[str, Any] | None = None,
    device: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
    time_limit: str | float | None = None,
    order: Callable[[list[Item]], list[Item]] = limits.first_seeds_first,
) -> Summary:
    """Run whatever a plan lists that has no record yet. A failed run stops no other.

    Args:
        plan: a shipped plan's name, or a TOML file.
        results: the folder of records. Other plans may be writing to it too.
        jobs: how many run side by side. The default is one, and on Slurm no limit.
        slurm: a Slurm partition to submit to. The call waits for the jobs.
        sbatch: further options for Slurm, such as `{"account": "lab", "time": "4:00:00"}`.
        device: as in `clnb.run`.
        dry_run: only find what is done, what is left and how long it may take.
        progress: whether to tell of each run on standard error as it ends.
        time_limit: such as `"2h"`, or seconds. The machine is filled with runs, which stop at their
            checkpoints when it is up. Benchmarks whose data cannot be had are passed over.
        order: under a time limit, puts the runs in the order to do them in.
    """
    limited = time_limit is not None
    deadline = time.monotonic() + (math.inf if time_limit is None else limits.seconds(time_limit))
    if limited and slurm:
        raise InputError("A time limit is for this machine. On Slurm, use --sbatch time=.")
    for package, extra in [("papermill", "notebooks"), *([("submitit", "slurm")] if slurm else [])]:
        if importlib.util.find_spec(package) is None:
            raise InputError(f"This needs {package}: install clnb[{extra}].")
    jobs = None if jobs is None else checked({"jobs": Count}, {"jobs": jobs})["jobs"]
    if sbatch and not slurm:
        raise InputError("Options for sbatch need a Slurm partition: add --slurm PARTITION.")
    wanted, store = read_plan(plan), Results(results)
    if store.folder.exists() and not store.folder.is_dir():
        raise InputError(f"{store.folder} is a file, and results need a folder.")
    if dry_run:
        items = _survey(wanted, store, dry_run=True, hurried=limited)
        first = [item for item in order(items) if item.state == "left"][:5] if limited else []
        return Summary(store.folder, items, True, tuple(f"Among the first: {i}" for i in first))

    # These import papermill, so they wait for the check above.
    from clnb.plans.slurm import Cluster
    from clnb.plans.watch import Watch
    from clnb.plans.workers import run_here

    cluster = Cluster(slurm, jobs, device, sbatch or {}) if slurm else None
    if not cluster:
        Runtime.choose(device)
    items = _survey(wanted, store, dry_run=False, hurried=limited)
    if limited:
        items, jobs = order(items), jobs or limits.side_by_side(device)
    watch = Watch(items, store, sys.stderr if progress else None)
    for stage in watch.stages(jobs or (len(items) if cluster else 1), device, limited):
        if cluster:
            cluster.run(stage, store.folder / "_slurm", watch.look, watch.say)
        elif time.monotonic() < deadline:
            run_here(stage, jobs or 1, device, watch.look, deadline)
    watch.close(out_of_time=time.monotonic() >= deadline)
    return Summary(store.folder, items)


def _survey(plan: Plan, results: Results, dry_run: bool, hurried: bool = False) -> list[Item]:
    """Each run's name and state. A dry run writes nothing and downloads nothing."""
    stored = results.by_key()
    on_any_data = {key_on_any_data(record) for record in stored.values()}
    timings = Timings(stored.values(), read_folder(published_folder()).records)

    @cache
    def data(benchmark: str) -> str | Exception:
        try:
            return find_benchmark(benchmark).fingerprint()
        except (InputError, OSError) as error:
            return error

    def survey(run: Run) -> Item:
        compare = not dry_run or (run.key in on_any_data and _has_data(run.benchmark))
        if hurried and _too_large_to_fetch(run.benchmark):
            found: Any = InputError("Its download is too large to start under a time limit.")
        else:
            found = data(run.benchmark) if compare else None
        identity = run.identity | {"fingerprint": found if isinstance(found, str) else ""}
        item = Item(run, results.name(identity))
        # With no data to compare, a record of the same settings is the best that can be had.
        if run_key(identity) in (stored if isinstance(found, str) else on_any_data):
            item.state = "skipped"
            if not dry_run:
                results.drop_checkpoint(item.name)  # left if a kill came just after the record
        elif isinstance(found, Exception) and hurried:
            item.state, item.reason = "no data", str(found)
        elif isinstance(found, Exception) and not dry_run:
            item.state, item.reason, item.log = "failed", str(found), results.log(item.name)
            results.note(item.name, f"failed: {found}")
        else:
            item.estimate = timings.estimate(identity)
        return item

    items = [survey(run) for run in plan.runs]
    adds_records = any(item.state == "left" for item in items)
    for notebook in plan.notebooks:
        copy, stale = results.notebook(notebook.name), adds_records and notebook.takes_results_dir
        items.append(
            Item(notebook, notebook.name, "skipped" if copy.exists() and not stale else "left")
        )
        if stale and not dry_run:
            copy.unlink(missing_ok=True)
    return items


def _sources(benchmark: str) -> list[Any]:
    """A benchmark's data sets, but for the digits that are shipped."""
    return [
        load.__self__ for load in find_benchmark(benchmark).sources if hasattr(load, "__self__")
    ]


def _too_large_to_fetch(benchmark: str) -> bool:
    large = any(file.large for source in _sources(benchmark) for file in source.downloads)
    return large and not _has_data(benchmark)


def _has_data(benchmark: str) -> bool:
    """Whether loading the benchmark would download nothing."""
    try:
        return all(source._find() for source in _sources(benchmark) if source.downloads)
    except InputError:
        return False
