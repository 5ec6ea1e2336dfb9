"""Spending a limited time on the runs that settle the most claims."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from clnb.book.papers.beside import NOT_RUN
from clnb.book.papers.checks import cells_of
from clnb.book.papers.matching import INCIDENTAL, closest
from clnb.book.papers.scoreboard import Verdict, all_verdicts
from clnb.experiment.identity import key_on_any_data, run_key
from clnb.experiment.records import Record, published_folder, read_folder
from clnb.files import DEFAULT_FOLDER
from clnb.plans.grid import Run
from clnb.plans.reproduce import reproduce
from clnb.plans.summary import Item, Summary
from clnb.plans.time_limit import cost, first_seeds_first


def settle(
    plan: str | Path, time_limit: str | float, results: str | Path = DEFAULT_FOLDER, **options: Any
) -> Summary:
    """`clnb reproduce PLAN --for TIME`. The `options` are those of `clnb.reproduce`.

    The published records count as known, so time goes to what they leave open.
    """
    known = _records(results)
    before = all_verdicts(known)
    order = partial(most_claims_first, standing=before, records=known)
    summary = reproduce(plan, results, time_limit=time_limit, order=order, **options)
    if summary.dry_run:
        return summary
    changes = [
        f"{now.claim.text} ({now.claim.where}) Was: {then.label}. Now: {now.label}."
        for then, now in zip(before, all_verdicts(_records(results)), strict=True)
        if then.label != now.label
    ]
    return replace(summary, notes=tuple(changes or ["No verdict changed."]))


def most_claims_first(
    items: list[Item], standing: Sequence[Verdict], records: Sequence[Record]
) -> list[Item]:
    """First seeds first. Among them, the claims that cost least to settle come first, whole."""
    left = [item for item in first_seeds_first(items) if item.state == "left"]
    runs: dict[str, Item] = {}
    for item in left:
        if isinstance(item.work, Run):
            runs.setdefault(_any_seed(item.work), item)
    needs = [_missing(verdict, records) for verdict in standing if verdict.outcome == NOT_RUN]
    whole = [need for need in needs if need <= runs.keys()]
    chosen: list[str] = []
    while whole := [rest for need in whole if (rest := need.difference(chosen))]:
        best = min(whole, key=lambda n: sum(cost(runs[k]) for k in n) / sum(o <= n for o in whole))
        chosen += sorted(best, key=lambda key: (cost(runs[key]), key))
    # A claim that cannot be upheld here can still be refuted by a part of its runs.
    wanted: dict[str, int] = defaultdict(int)
    for key in (key for need in needs for key in need if key in runs and key not in chosen):
        wanted[key] += 1
    chosen += sorted(wanted, key=lambda key: (cost(runs[key]) / wanted[key], key))
    place = {runs[key].name: number for number, key in enumerate(chosen)}
    stored = {key_on_any_data(record) for record in records}

    def rank(item: Item) -> tuple[bool, int]:
        return getattr(item.work, "key", None) in stored, place.get(item.name, len(place))

    return sorted(first_seeds_first(items), key=rank)


def _missing(verdict: Verdict, records: Sequence[Record]) -> set[str]:
    cells = (cell for check in verdict.claim.checks for cell in cells_of(check))
    return {
        _any_seed(Run(cell.method, cell.benchmark, 0, cell.settings))
        for cell in cells
        if not ((match := closest(cell, records)) and match.exact)
    }


def _any_seed(run: Run) -> str:
    settings = {name: value for name, value in run.settings.items() if name not in INCIDENTAL}
    return replace(run, seed=0, settings=settings).key


def _records(results: str | Path) -> list[Record]:
    """The published records and the user's. Where both have a run, the published one stands."""
    folders = (Path(results).expanduser(), published_folder())
    return list({run_key(r): r for folder in folders for r in read_folder(folder).records}.values())
