"""Our runs beside the figures that other people published for the same protocol."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from clnb.book import names
from clnb.book.papers.beside import NOT_RUN
from clnb.experiment.records import Record, key_on_any_data
from clnb.plans.grid import Run
from clnb.plans.plan import read_plan
from clnb.report.grid import Grid
from clnb.report.runs import Runs
from clnb.report.scores import plus_minus, summary


class Published(NamedTuple):
    """Someone else's figure. Our runs are the first of `method` in `plan` that have `settings`."""

    protocol: str
    plan: str
    benchmark: str
    method: str
    figure: float
    within: float
    settings: dict[str, object] = {}


_THREE = {
    "task": (84, 99, 99, 99, 99, 99, 100),
    "domain": (60, 62, 68, 72, 94, 96, 98),
    "class": (20, 20, 23, 22, 89, 90, 98),
}
PUBLISHED = [
    *(
        Published("Split MNIST, one pass", "online", "split_mnist", method, figure, 3)
        for method, figure in {"er": 92, "mir": 87, "gdumb": 91.9}.items()
    ),
    *(
        Published(f"Split MNIST, {s}", "three_scenarios", "split_mnist", m, f, 4, {"scenario": s})
        for s, figures in _THREE.items()
        for m, f in zip(
            ("finetune", "ewc", "si", "lwf", "er", "dgr", "offline"), figures, strict=True
        )
    ),
    Published("Online CIFAR-100", "online", "online_cifar100", "er", 28.15, 2.5),
]


def planned(row: Published) -> list[Run]:
    """The runs that stand beside a published figure, one a seed."""
    runs = [
        run
        for run in _runs(row.plan)
        if (run.method, run.benchmark) == (row.method, row.benchmark)
        and row.settings.items() <= run.settings.items()
    ]
    return [run for run in runs if run.settings == runs[0].settings]


@cache
def keys_of(plan: str) -> frozenset[str]:
    """The keys of a plan's runs."""
    return frozenset(run.key for run in _runs(plan))


@cache
def _runs(plan: str) -> list[Run]:
    return read_plan(plan).runs


def beside_others(records: Sequence[Record], run: bool) -> Grid:
    """The published figures that we have `run` beside, or those that we have not."""
    stored, rows, commands = {key_on_any_data(record): record for record in records}, [], []
    for row in PUBLISHED:
        found = [stored[each.key] for each in planned(row) if each.key in stored]
        if bool(found) != run:
            continue
        cells = [f"{names.METHODS[row.method][0]}: {row.protocol}", f"{row.figure:g}"]
        if found and (ours := summary(runs := Runs(found, found[0]["changed"]), "score")):
            gap = ours[0] - row.figure
            verdict = (
                f"✓ within {row.within:g}" if abs(gap) <= row.within else f"✗ over {row.within:g}"
            )
            rows.append([*cells, plus_minus(ours), str(len(found)), f"{gap:+.1f}", verdict])
            commands.append(runs.command)
        else:
            rows.append([*cells, NOT_RUN])
            commands += {f"clnb reproduce {row.plan}"} - set(commands)
    header = ["Method and protocol", "Published", "Ours", *["Seeds", "Gap", "Verdict"] * run]
    used = [stored[r.key] for row in PUBLISHED for r in planned(row) if run and r.key in stored]
    notes = [f"Final accuracy in percent. Hardware: {Runs(used).hardware}."] * bool(used)
    colours = {"✓": "#009E73", "✗": "#D55E00"}
    return Grid("Ours beside theirs", header, rows, notes, commands, colours=colours, main=True)
