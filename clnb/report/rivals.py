"""The runs of one plan side by side: CCLL and its rivals, and the search for their settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clnb.experiment.grid import Run, spell
from clnb.experiment.plan import read_plan
from clnb.experiment.records import Record, run_key
from clnb.report.grid import Grid
from clnb.report.papers.beside import NOT_RUN
from clnb.report.papers.counts import lenet_growth
from clnb.report.runs import Runs
from clnb.report.scores import plus_minus, summary
from clnb.report.tables import cost


@dataclass(frozen=True)
class Entry:
    """A planned run, and its record if it has one."""

    run: Run
    record: Record | None

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, and those that the plan gives as it spells them."""
        return self.run.identity["settings"] | self.run.settings

    @property
    def label(self) -> str:
        """The method, and its network if that is not LeNet."""
        return self.run.method + " (ResNet)" * (self.settings["backbone"] != "lenet")


def entries(plan: str, benchmark: str, records: Sequence[Record], tuning: bool) -> list[Entry]:
    """A plan's runs on a benchmark: those scored on held-out data, or those on the test set."""
    stored = {run_key(record | {"fingerprint": ""}): record for record in records}
    return [
        Entry(run, stored.get(run.key))
        for run in read_plan(plan).runs
        if run.benchmark == benchmark and run.settings.get("tuning", False) == tuning
    ]


def standings(title: str, found: Sequence[Entry], notes: Sequence[str] = ()) -> Grid:
    """Each run's scores and costs, the most accurate first. `found` has a run of `finetune`."""
    floor = next(entry.record for entry in found if entry.run.method == "finetune")
    lenet = lenet_growth("lenet").base_parameters
    ran = [(entry.label, Runs([r], r["changed"])) for entry in found if (r := entry.record)]
    ran.sort(key=lambda pair: -pair[1].first["acc"])
    rows = [
        [
            label,
            f"{runs.first['acc']:.1f}",
            f"{runs.first['acc'] - floor['acc']:+.1f}" if floor else "",
            f"{runs.first['fm']:.1f}",
            plus_minus(summary(runs, "task_unknown")),
            f"{runs.first['parameters'] / lenet:.0%}",
            *(cost(runs, name) for name in ("stored_bytes", "train_flops")),
        ]
        for label, runs in ran
    ]
    rows += [[entry.label, NOT_RUN, *[""] * 6] for entry in found if not entry.record]
    header = ["Method", "ACC", "Over Finetune", "FM", "ACC, task unknown"]
    header += ["Capacity", "Bytes", "FLOPs"]
    machines = Runs([runs.first for _, runs in ran]).hardware
    notes = [*notes, *[f"Measured on {machines}."] * bool(machines)]
    return Grid(title, header, rows, notes, [runs.command for _, runs in ran])


def search(title: str, found: Sequence[Entry], notes: Sequence[str] = ()) -> Grid:
    """For each method, the settings that were tried, the best first."""
    tried = defaultdict(list)
    for entry in found:
        tried[entry.label].append(entry)
    rows = []
    for label, own in tried.items():
        first = own[0].settings
        varied = [name for name in first if any(e.settings[name] != first[name] for e in own)]
        cells = []
        for entry in sorted(own, key=lambda e: -e.record["acc"] if e.record else 0):
            score = f"{entry.record['acc']:.1f}" if entry.record else NOT_RUN
            cells.append(f"{spell({name: entry.settings[name] for name in varied})}: {score}")
        rows.append([label, cells[0], "; ".join(cells[1:])])
    return Grid(title, ["Method", "Best", "Also tried"], rows, notes)
