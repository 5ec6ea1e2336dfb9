"""Running a plan: find what has no record, hand it to workers, and sum up."""

import math
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from clnb.data import find_benchmark
from clnb.data.source import Source
from clnb.errors import InputError
from clnb.experiment.identity import key_on_any_data
from clnb.experiment.records import published_folder, read_folder, run_key
from clnb.files import DEFAULT_FOLDER
from clnb.plans import time_limit as limits
from clnb.plans.estimate import Timings
from clnb.plans.grid import Run
from clnb.plans.notebooks import Notebook
from clnb.plans.plan import Plan, read_plan
from clnb.plans.results import Results
from clnb.plans.slurm import Cluster
from clnb.plans.summary import Item, Summary
from clnb.plans.watch import Watch
from clnb.plans.worker import Job, run_here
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
    jobs = None if jobs is None else checked({"jobs": Count}, {"jobs": jobs})["jobs"]
    if sbatch and not slurm:
        raise InputError("Options for sbatch need a Slurm partition: add --slurm PARTITION.")
    wanted, store = read_plan(plan), Results(results)
    if store.folder.exists() and not store.folder.is_dir():
        raise InputError(f"{store.folder} is a file, and results need a folder.")
    cluster = Cluster(slurm, jobs, device, sbatch or {}) if slurm and not dry_run else None
    if not (slurm or dry_run):
        Runtime.choose(device)
    items = _survey(wanted, store, dry_run, limited)
    if dry_run:
        left = [item for item in (order(items) if limited else items) if item.state == "left"]
        benchmarks = {i.work.benchmark for i in left if isinstance(i.work, Run)}
        notes = [f"To download first: the data of {b}." for b in sorted(benchmarks) if _absent(b)]
        notes += [f"Among the first: {item}" for item in left[:5] if limited]
        return Summary(store.folder, items, True, tuple(notes))
    if limited:
        items, jobs = order(items), jobs or limits.side_by_side(device)
    watch = Watch(items, store, sys.stderr if progress else None)
    for kind in (Run, Notebook):  # a notebook may read the runs' records
        stage = [Job(item, store, device) for item in watch.items if isinstance(item.work, kind)]
        if stage and cluster:
            cluster.run(stage, store.folder / "_slurm", watch.look, watch.say)
        elif stage and time.monotonic() < deadline:
            run_here(stage, jobs or 1, watch.look, deadline)
    watch.close(out_of_time=time.monotonic() >= deadline)
    return Summary(store.folder, items)


def _survey(plan: Plan, results: Results, dry_run: bool, limited: bool) -> list[Item]:
    """Each run's name and state. A dry run writes nothing and downloads nothing."""
    stored = results.by_key()
    on_any_data = {key_on_any_data(record) for record in stored.values()}
    timings = Timings(stored.values(), read_folder(published_folder()).records)
    recorded = {record["benchmark"] for record in stored.values()}

    @cache
    def data(benchmark: str) -> tuple[str, str]:
        """The data's fingerprint, if it is worth reading now, and why there is none."""
        try:
            absent = _absent(benchmark)
            if limited and any(file.large for source in absent for file in source.downloads):
                return "", "Its download is too large to start under a time limit."
            for source in absent:
                if not source.downloads:
                    source.load()  # raises, and says where the files go
            if dry_run and (absent or benchmark not in recorded):
                return "", ""
            return find_benchmark(benchmark).fingerprint(), ""
        except (InputError, OSError) as error:
            return "", str(error)

    def survey(run: Run) -> Item:
        fingerprint, lack = data(run.benchmark)
        identity = run.identity | {"fingerprint": fingerprint}
        item = Item(run, results.name(identity))
        # With no data to compare, a record of the same settings is the best that can be had.
        if run_key(identity) in (stored if fingerprint else on_any_data):
            item.state = "skipped"
            if not dry_run:
                results.drop_checkpoint(item.name)  # left if a kill came just after the record
        elif lack and (dry_run or limited):
            item.state, item.reason = "no data", lack
        elif lack:
            item.state, item.reason, item.log = "failed", lack, results.log(item.name)
            results.note(item.name, f"failed: {lack}")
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


def _absent(benchmark: str) -> list[Source]:
    """The benchmark's data sets that are not on this machine. The digits are shipped."""
    loads = find_benchmark(benchmark).sources
    sources = [load.__self__ for load in loads if hasattr(load, "__self__")]
    return [source for source in sources if not source._find()]
