"""Spending a limited time on the runs that settle the most claims."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from clnb.book.papers.matching import INCIDENTAL, closest
from clnb.book.papers.scoreboard import Verdict, all_verdicts
from clnb.experiment.identity import key_on_any_data, run_key
from clnb.experiment.records import Record, published_folder, read_folder
from clnb.files import DEFAULT_FOLDER
from clnb.plans.grid import Run
from clnb.plans.reproduce import reproduce
from clnb.plans.summary import Item, Summary
from clnb.plans.time_limit import cost, first_seeds_first, remaining


def settle(
    plan: str | Path, time_limit: str | float, results: str | Path = DEFAULT_FOLDER, **options: Any
) -> Summary:
    """`clnb reproduce PLAN --for TIME`. The `options` are those of `clnb.reproduce`.

    The published records count as known, so time goes to what they leave open.
    """
    began = time.monotonic()
    published = read_folder(published_folder()).records
    known = _joined(published, results)
    before = all_verdicts(known)
    order = partial(most_claims_first, standing=before, records=known)
    judging = time.monotonic() - began  # kept back, to judge the claims again at the end
    left = remaining(time_limit, since=began - judging)
    summary = reproduce(plan, results, time_limit=left, order=order, **options)
    if summary.dry_run:
        return summary
    after = all_verdicts(_joined(published, results)) if summary.counts["ran"] else before
    changes = [
        f"{now.claim.text} ({now.claim.where}) Was: {then.label}. Now: {now.label}."
        for then, now in zip(before, after, strict=True)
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
    needs = [_missing(verdict, records) for verdict in standing if not verdict.settled]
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
    return {
        _any_seed(Run(cell.method, cell.benchmark, 0, cell.settings))
        for cell in verdict.claim.cells
        if not ((match := closest(cell, records)) and match.exact)
    }


def _any_seed(run: Run) -> str:
    settings = {name: value for name, value in run.settings.items() if name not in INCIDENTAL}
    return replace(run, seed=0, settings=settings).key


def _joined(published: list[Record], results: str | Path) -> list[Record]:
    """The published records and the user's. Where both have a run, the published one stands."""
    own = read_folder(Path(results).expanduser()).records
    return list({run_key(record): record for record in own + published}.values())
