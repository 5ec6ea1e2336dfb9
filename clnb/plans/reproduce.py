"""Running a plan: find what has no record, hand it to notebooks, and sum up."""

import importlib.util
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from clnb.data import find_benchmark
from clnb.errors import InputError
from clnb.experiment.records import key_on_any_data, published_folder, read_folder, run_key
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
    """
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
        return Summary(store.folder, _survey(wanted, store, dry_run=True), dry_run=True)

    # These import papermill, so they wait for the check above.
    from clnb.plans.slurm import Cluster
    from clnb.plans.watch import Watch
    from clnb.plans.workers import run_here

    cluster = Cluster(slurm, jobs, device, sbatch or {}) if slurm else None
    if not cluster:
        Runtime.choose(device)
    items = _survey(wanted, store, dry_run=False)
    watch = Watch(items, store, sys.stderr if progress else None)
    for stage in watch.stages(jobs or (len(items) if cluster else 1), device):
        if cluster:
            cluster.run(stage, store.folder / "_slurm", watch.look, watch.say)
        else:
            run_here(stage, jobs or 1, device, watch.look)
    watch.close()
    return Summary(store.folder, items)


def _survey(plan: Plan, results: Results, dry_run: bool) -> list[Item]:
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
        found = data(run.benchmark) if compare else None
        identity = run.identity | {"fingerprint": found if isinstance(found, str) else ""}
        item = Item(run, results.name(identity))
        # With no data to compare, a record of the same settings is the best that can be had.
        if run_key(identity) in (stored if isinstance(found, str) else on_any_data):
            item.state = "skipped"
            if not dry_run:
                results.drop_checkpoint(item.name)  # left if a kill came just after the record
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


def _has_data(benchmark: str) -> bool:
    """Whether loading the benchmark would download nothing."""
    sources: list[Any] = [getattr(f, "__self__", None) for f in find_benchmark(benchmark).sources]
    try:
        return all(source._find() for source in sources if getattr(source, "downloads", ()))
    except InputError:
        return False
