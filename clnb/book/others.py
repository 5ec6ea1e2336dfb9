"""Our runs beside the figures that other people published for the same protocol."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from clnb.book import names
from clnb.book.papers.beside import NOT_RUN
from clnb.experiment.records import Record, headline
from clnb.plans.grid import Run
from clnb.plans.plan import read_plan
from clnb.report.grid import Grid
from clnb.report.loading import runs_of
from clnb.report.runs import Runs, mean_and_spread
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
    Published(
        "Split MNIST, domain, with new pairs for each seed",
        "three_scenarios",
        "split_mnist",
        "lwf",
        72,
        4,
        {"class_order": "seed"},
    ),
    Published("Online CIFAR-100", "online", "online_cifar100", "er", 28.15, 2.5),
    Published("CIFAR-100, B50 Inc10", "others", "cifar100_10", "ncm", 81.28, 2),
]
MAMMOTH_COMMIT = "e75a491"
MAMMOTH = {"er": (34.84, 32.34, 33.41), "derpp": (33.46, 34.52, 30.84)}
"""Mammoth's final accuracy among all classes on seeds 0, 1 and 2, as we ran it."""
_COLOURS = {"✓": "#009E73", "✗": "#D55E00"}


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


def _judged(gap: float, within: float) -> list[str]:
    return [f"{gap:+.1f}", f"✓ within {within:g}" if abs(gap) <= within else f"✗ over {within:g}"]


def beside_others(records: Sequence[Record], run: bool) -> Grid:
    """The published figures that we have `run` beside, or those that we have not."""
    rows, commands, used = [], [], []
    for row in PUBLISHED:
        found = runs_of(row.method, row.benchmark, records, **planned(row).settings)
        cells = [f"{names.method(row.method)}: {row.protocol}", f"{row.figure:g}"]
        if run and found and (ours := summary(runs := Runs(found, found[0]["changed"]), "score")):
            gap = ours[0] - row.figure
            rows.append([*cells, plus_minus(ours), str(len(found)), *_judged(gap, row.within)])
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
    return Grid("Ours beside theirs", header, rows, notes, commands, colours=_COLOURS, main=True)


def beside_mammoth(records: Sequence[Record]) -> Grid:
    """Our runs of Split CIFAR-10 in the plan `others`, each under Mammoth's of the same method."""
    rows, commands, used = [], [], []
    for method, theirs in MAMMOTH.items():
        name = names.method(method)
        rows.append([f"{name}, Mammoth's", *_seeds(theirs), "", ""])
        run = next(run for run in _runs("others") if run.method == method)
        if found := runs_of(method, run.benchmark, records, **run.settings):
            ours = [headline(record) for record in found]
            rows.append([f"{name}, ours", *_seeds(ours), *_judged(fmean(ours) - fmean(theirs), 3)])
            commands.append(Runs(found, found[0]["changed"]).command)
            used += found
        else:
            rows.append([f"{name}, ours", NOT_RUN, "", "", ""])
            commands += {"clnb reproduce others"} - set(commands)
    notes = [
        "Final accuracy among all classes, in percent.",
        f"Mammoth's figures are from its commit {MAMMOTH_COMMIT}, run by us on one thread of an "
        "AMD EPYC with PyTorch 2.14.1.",
        *([f"Our hardware: {Runs(used).hardware}."] if used else []),
    ]
    header = ["Run", "Seeds 0, 1, 2", "Mean", "Gap", "Verdict"]
    return Grid("Split CIFAR-10, one epoch", header, rows, notes, commands, colours=_COLOURS)


def _seeds(scores: Sequence[float]) -> list[str]:
    return [", ".join(f"{score:.2f}" for score in scores), plus_minus(mean_and_spread(scores))]
