"""Our runs beside the figures that other people published for the same protocol."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from clnb.book import names
from clnb.book.papers.beside import NOT_RUN
from clnb.experiment.records import Record
from clnb.plans.grid import Run
from clnb.plans.plan import read_plan
from clnb.report.grid import Grid
from clnb.report.loading import runs_of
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


@cache
def _runs(plan: str) -> list[Run]:
    return read_plan(plan).runs


def planned(row: Published) -> Run:
    """The run whose seeds stand beside a published figure."""
    return next(
        run
        for run in _runs(row.plan)
        if (run.method, run.benchmark) == (row.method, row.benchmark)
        and row.settings.items() <= run.settings.items()
    )


def beside_others(records: Sequence[Record], run: bool) -> Grid:
    """The published figures that we have `run` beside, or those that we have not."""
    rows, commands, used = [], [], []
    for row in PUBLISHED:
        found = runs_of(row.method, row.benchmark, records, **planned(row).settings)
        cells = [f"{names.method(row.method)}: {row.protocol}", f"{row.figure:g}"]
        if run and found and (ours := summary(runs := Runs(found, found[0]["changed"]), "score")):
            gap = ours[0] - row.figure
            verdict = (
                f"✓ within {row.within:g}" if abs(gap) <= row.within else f"✗ over {row.within:g}"
            )
            rows.append([*cells, plus_minus(ours), str(len(found)), f"{gap:+.1f}", verdict])
            commands.append(runs.command)
            used += found
        elif not (run or found):
            rows.append([*cells, NOT_RUN])
            commands += {f"clnb reproduce {row.plan}"} - set(commands)
    header = [
        "Method and protocol",
        "Published",
        "Ours",
        *(["Seeds", "Gap", "Verdict"] if run else []),
    ]
    notes = [f"Final accuracy in percent. Hardware: {Runs(used).hardware}."] if used else []
    colours = {"✓": "#009E73", "✗": "#D55E00"}
    return Grid("Ours beside theirs", header, rows, notes, commands, colours=colours, main=True)
