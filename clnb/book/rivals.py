"""The runs of one plan side by side: CCLL and its rivals, and the search for their settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from clnb.book.papers.beside import NOT_RUN
from clnb.book.papers.counts import capacity
from clnb.book.papers.noise import gap
from clnb.experiment.records import Record
from clnb.plans.grid import Run, spell
from clnb.plans.plan import read_plan
from clnb.report.drawing import COLOURS
from clnb.report.grid import Grid
from clnb.report.loading import runs_of
from clnb.report.runs import Runs
from clnb.report.scores import plus_minus, summary
from clnb.report.tables import cost

NAME_HEIGHT = 1.0
"""In points of accuracy."""


@dataclass(frozen=True)
class Entry:
    """A planned run, and the records that have its settings, whatever their seeds."""

    run: Run
    records: list[Record]

    @property
    def record(self) -> Record | None:
        """The run's own record, if it has one."""
        return next((record for record in self.records if record["seed"] == self.run.seed), None)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, and those that the plan gives as it spells them."""
        return self.run.identity["settings"] | self.run.settings

    @property
    def on_lenet(self) -> bool:
        """Whether it has the network of the paper's Table 2."""
        return bool(self.settings["backbone"] == "lenet")

    @property
    def one_head(self) -> bool:
        """Whether the plan asks for one growing head, of a method that could do without."""
        return self.run.settings.get("scenario") == "class"

    @property
    def label(self) -> str:
        """The method, with its network if that is not LeNet, and its head if that was asked for."""
        label = self.run.method if self.on_lenet else f"{self.run.method} (ResNet)"
        return f"{label} (one head)" if self.one_head else label


def entries(plan: str, benchmark: str, records: Sequence[Record], tuning: bool) -> list[Entry]:
    """A plan's runs on a benchmark: those scored on held-out data, or those on the test set."""
    return [
        Entry(run, runs_of(run.method, benchmark, records, **run.settings))
        for run in read_plan(plan).runs
        if run.benchmark == benchmark and run.settings.get("tuning", False) == tuning
    ]


def latest(found: Sequence[Entry]) -> list[Entry]:
    """One run for each label: of those that share one, the last in the plan, on seed 0."""
    return [own[-1] for own in _by_label(found).values()]


def replaced(found: Sequence[Entry]) -> list[Record]:
    """The records of the runs that `latest` leaves out."""
    return [r for own in _by_label(found).values() for entry in own[:-1] for r in entry.records]


def standings(title: str, found: Sequence[Entry], notes: Sequence[str] = ()) -> Grid:
    """Each run's scores and costs, the most accurate first. `found` has a run of `finetune`."""
    floor = next(entry.record for entry in found if entry.run.method == "finetune")
    ran = [(entry.label, Runs([r], r["changed"])) for entry in found if (r := entry.record)]
    ran.sort(key=lambda pair: -pair[1].first["acc"])
    rows = [
        [
            label,
            f"{runs.first['acc']:.1f}",
            f"{runs.first['acc'] - floor['acc']:+.1f}" if floor else "",
            f"{runs.first['fm']:.1f}",
            plus_minus(summary(runs, "task_unknown")),
            f"{capacity(runs.records, 'lenet'):.0%}",
            *(cost(runs, name) for name in ("stored_bytes", "train_flops")),
        ]
        for label, runs in ran
    ]
    rows += [[entry.label, NOT_RUN, *[""] * 6] for entry in found if not entry.record]
    header = ["Method", "ACC", "Over Finetune", "FM", "ACC, task unknown"]
    header += ["Capacity", "Bytes", "FLOPs"]
    machines = Runs([runs.first for _, runs in ran]).hardware
    notes = [*notes, f"Measured on {machines}."] if machines else notes
    if not floor:
        header, rows = header[:2] + header[3:], [row[:2] + row[3:] for row in rows]
    return Grid(title, header, rows, notes, [runs.command for _, runs in ran], main=True)


def leads_over(label: str, found: Sequence[Entry], records: Sequence[Record]) -> Grid:
    """How far each entry is ahead of the one with this label, on every seed that both have."""
    runs = {entry.label: Runs(entry.records) for entry in found if entry.records}
    gaps = {name: gap(own, runs[label], "acc", records) for name, own in runs.items()}
    rows = [
        [name, f"{lead.mean:+.1f}", lead.basis, lead.call]
        for name, lead in gaps.items()
        if lead and name != label
    ]
    rows.sort(key=lambda row: -float(row[1]))
    commands = [Runs(own.records, own.first["changed"]).command for own in runs.values()]
    header = ["Method", "Points", "Margin", "The rival is"]
    return Grid(f"Each rival minus {label}", header, rows, [], commands)


def revisions(title: str, found: Sequence[Entry]) -> Grid:
    """Each run that `latest` leaves out, above the one that takes its place."""
    rows, shown = [], []
    for label, own in _by_label(found).items():
        for entry, settings in zip(own, _varied(own), strict=True) if len(own) > 1 else ():
            scores = [NOT_RUN, "", "", ""]
            if record := entry.record:
                scores = [f"{record[name]:.1f}" for name in ("acc", "la", "fm")]
                scores.append(plus_minus(summary(Runs([record]), "task_unknown")))
            rows.append([label, settings, *scores])
            shown.append(entry)
    return Grid(
        title,
        ["Method", "Settings", "ACC", "LA", "FM", "ACC, task unknown"],
        rows,
        [],
        _commands(shown),
    )


def plot_storage(found: Sequence[Entry]) -> Figure:
    """ACC against stored bytes. The points are too many for a legend, so each has its name."""
    points = [(r["acc"], r["stored_bytes"], e) for e in found if (r := e.record)]
    figure, ax = plt.subplots(figsize=(6.8, 5))
    names: list[tuple[float, float]] = []
    for acc, size, entry in sorted(points, key=lambda point: point[0]):
        ours = entry.run.method.startswith("ccll")
        ax.plot(size, acc, "D" if ours else "o", color=COLOURS[ours])
        # A name goes to the left if a dot is in its way, and up, clear of the names near it.
        left = any(1.2 < x / size < 1.6 and abs(y - acc) < NAME_HEIGHT for y, x, _ in points)
        start, middle = (size / 1.25, size / 1.5) if left else (size * 1.25, size * 1.5)
        height = max([acc, *(y + NAME_HEIGHT for x, y in names if 0.6 < x / middle < 1.7)])
        names.append((middle, height))
        line = {"arrowstyle": "-", "color": "0.7", "relpos": (int(left), 0.5)}
        side = "right" if left else "left"
        ax.annotate(
            entry.label, (size, acc), (start, height), ha=side, va="center", arrowprops=line
        )
    ax.set(xscale="log", xlabel="stored bytes, images included", ylabel="ACC (%), task known")
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=EngFormatter(sep=""))
    ax.minorticks_off()
    ax.margins(x=0.15)
    return figure


def search(title: str, found: Sequence[Entry], notes: Sequence[str] = ()) -> Grid:
    """For each method, the settings that were tried, the best first."""
    rows = []
    for label, own in _by_label(found).items():
        own.sort(key=lambda entry: -entry.record["acc"] if entry.record else 0)
        scores = [f"{entry.record['acc']:.1f}" if entry.record else NOT_RUN for entry in own]
        cells = [": ".join(pair) for pair in zip(_varied(own), scores, strict=True)]
        rows.append([label, cells[0], "; ".join(cells[1:])])
    return Grid(title, ["Method", "Best", "Also tried"], rows, notes, _commands(found))


def _commands(found: Sequence[Entry]) -> list[str]:
    return [Runs([r], r["changed"]).command for entry in found if (r := entry.record)]


def _by_label(found: Sequence[Entry]) -> dict[str, list[Entry]]:
    groups = defaultdict(list)
    for entry in found:
        if entry.run.seed == 0:
            groups[entry.label].append(entry)
    return groups


def _varied(group: Sequence[Entry]) -> list[str]:
    """Each run's values of the settings in which the group differs."""
    first = group[0].settings
    names = [name for name in first if any(e.settings[name] != first[name] for e in group)]
    return [spell({name: entry.settings[name] for name in names}) for entry in group]
