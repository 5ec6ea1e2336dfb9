"""Stored runs that differ in a few settings, each beside the first."""

import shlex
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from clnb.book.rivals import entries
from clnb.experiment.records import Record, headline
from clnb.plans.grid import spell
from clnb.report.grid import Grid
from clnb.report.loading import runs_of
from clnb.report.runs import Runs, assignment, on_shared_seeds
from clnb.report.scores import difference, flop_notes, plus_minus, summary
from clnb.report.tables import seed_words, seeds_named
from clnb.upgrade import counted_alike

SPREADS = "± is the standard deviation of ACC, and the 95% interval of a paired difference."
Variant = tuple[str, Mapping[str, Any]]
"""A method and the settings that set it apart."""


def variants(
    title: str, benchmark: str, rows: Sequence[Variant], records: Sequence[Record], **shared: Any
) -> Grid:
    """Each variant's accuracy, its paired difference from the first's, and its costs."""
    records = counted_alike(records)
    found = [Runs(runs_of(m, benchmark, records, **shared | dict(own))) for m, own in rows]
    cells, commands = [], []
    for (method, own), runs in zip(rows, found, strict=True):
        label = " ".join([method, *(assignment(*item) for item in own.items())])
        changes = (shared | dict(own)).items()
        sets = "".join(f" --set {shlex.quote(assignment(*item))}" for item in changes)
        changed = runs.first["changed"] if runs.records else {}
        ran = runs.records and Runs(runs.records, changed).command
        commands.append(ran or f"clnb run {method} {benchmark}{sets}")
        cells.append(
            [label, *(_scores(runs, found[0]) if runs.records else ["not run", *[""] * 4])]
        )
    header = ["Run", "ACC", "Minus the first", "Training TFLOPs", "Stored MB", "Seeds"]
    machines = Runs([record for runs in found for record in runs.records]).hardware
    notes = [f"Measured on {machines}."] if machines else []
    if any(runs.records and runs.first["settings"].get("scenario") == "class" for runs in found):
        notes.append("ACC is among all classes.")
    notes += flop_notes(record for runs in found for record in runs.records)
    if any(len(runs.records) > 1 for runs in found):
        notes.append(SPREADS)
    if shared:
        notes.append(f"Every row has {spell(shared)}.")
    return Grid(title, header, cells, notes, commands)


def planned_variants(
    title: str, benchmark: str, plan: str, records: Sequence[Record], tuning: bool = False
) -> Grid:
    """`variants` of a plan's runs on the test set, or with `tuning` those on held-out data."""
    runs = [entry.run for entry in entries(plan, benchmark, [], tuning) if entry.run.seed == 0]
    first = runs[0].settings.items()
    shared = dict(item for item in first if all(item in run.settings.items() for run in runs))
    rows = [(r.method, {n: v for n, v in r.settings.items() if n not in shared}) for r in runs]
    return variants(title, benchmark, rows, records, **shared)


def _scores(runs: Runs, first: Runs) -> list[str]:
    flops = summary(runs, "train_flops")
    return [
        plus_minus(summary(runs, "score")),
        "" if runs is first else _minus(runs, first),
        f"{flops[0] / 1e12:.2f}" if flops else "n/a",
        f"{fmean(record['stored_bytes'] for record in runs.records) / 1e6:.1f}",
        seed_words(runs.seeds),
    ]


def _minus(runs: Runs, first: Runs) -> str:
    """The paired difference. Where the rows' seeds differ, with the two figures that give it."""
    if not (gap := difference(runs, first, "score")):
        return ""
    text = f"{gap.mean:+.1f}" if gap.margin is None else f"{gap.mean:+.1f} ± {gap.margin:.1f}"
    if runs.seeds == first.seeds:
        return text
    a, b = (fmean(map(headline, row.records)) for row in on_shared_seeds([runs, first]))
    return f"{text} ({a:.1f} − {b:.1f} on {seeds_named(gap.seeds)})"
