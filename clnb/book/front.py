"""The README's picture and table, from stored records: `python -m clnb.book.front FILE.png`."""

import sys
from collections.abc import Sequence
from statistics import fmean, stdev

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from clnb.book.leaderboard import boards, leading
from clnb.experiment.records import Record, headline
from clnb.files import atomic
from clnb.report.drawing import COLOURS, png, style
from clnb.report.figures import mean_matrix
from clnb.report.loading import load

PANELS = {
    "permuted_mnist": ("ctn", "CTN replays a few old images"),
    "cifar100_10": ("ccll", "CCLL freezes what it has learned"),
}
SEEDS = (0, 1, 2)
HEADLINES = {  # each problem's benchmark, its boards' title and scale, and its methods
    "17 tasks, seen once, task given": (
        ("split_cifar100", "task given", "all the data"),
        ("patch_lda", "er_fast", "ctn", "er"),
    ),
    "10 tasks, 15 epochs on LeNet, task given": (
        ("cifar100_10", "task given", "15 epochs a task, on LeNet"),
        ("lwf", "ccll", "finetune"),
    ),
    "10 tasks, no stored image, among all classes": (
        ("cifar100_10", "among all classes", "20 epochs"),
        ("ccll_infer", "dpcr"),
    ),
    "The same on a frozen, pretrained DINOv2": (
        ("cifar100_10", "pretrained at 224", "10 tasks, all the data"),
        ("ranpac",),
    ),
}


def forgetting(records: Sequence[Record]) -> Figure:
    """The first task's accuracy as others are learned: with no defence, and with each cure."""
    style()
    figure, axes = plt.subplots(1, 2, figsize=(6.6, 2.5), layout="constrained")
    for ax, (benchmark, (cure, title)) in zip(axes, PANELS.items(), strict=True):
        board = leading(benchmark, records)[0]
        entries = {entry.runs.method: entry for entry in board.entries}
        for method, colour, line in ((cure, 0, "-"), ("finetune", 1, "--")):
            first = mean_matrix(entries[method].runs)[:, 0]
            label = entries[method].name if method == cure else "plain training"
            ax.plot(np.arange(len(first)) + 1, first, line, color=COLOURS[colour], label=label)
        ax.set(
            title=title, xlabel=f"tasks learned ({board.title.partition(',')[0]})", ylim=(0, 100)
        )
        ax.locator_params(axis="x", integer=True)
        ax.legend(loc="lower left")
    axes[0].set_ylabel("accuracy on the first task (%)")
    return figure


def headline_table(records: Sequence[Record]) -> str:
    """The README's table: a few rows of the leaderboard, all on the same seeds."""
    lines = ["| CIFAR-100 as | Method | Accuracy |", "|---|---|---|"]
    for problem, ((benchmark, title, scale), methods) in HEADLINES.items():
        own = [b for b in boards(benchmark, records) if title in b.title and scale in b.scale]
        for method in methods:
            entry = next(e for board in own for e in board.entries if e.runs.method == method)
            by_seed = {record["seed"]: headline(record) for record in entry.runs.records}
            scores = [by_seed[seed] for seed in SEEDS]
            heading = problem if method == methods[0] else ""
            lines.append(
                f"| {heading} | {entry.name} | {fmean(scores):.1f} ± {stdev(scores):.1f} |"
            )
    return "\n".join(lines)


if __name__ == "__main__":
    with atomic(sys.argv[1]) as scratch:
        scratch.write_bytes(png(forgetting(load())))
