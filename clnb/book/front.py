"""The README's picture and table, from stored records: `python -m clnb.book.front FILE.png`."""

import sys
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from clnb.book.leaderboard import leading
from clnb.experiment.records import Record
from clnb.files import atomic
from clnb.report.drawing import COLOURS, png, style
from clnb.report.figures import mean_matrix
from clnb.report.loading import load

PANELS = {
    "permuted_mnist": ("ctn", "CTN replays a few old images"),
    "cifar100_10": ("ccll", "CCLL freezes what it has learned"),
}
HEADLINES = [
    ("split_cifar100", "task given", ("er_plus", "er_distill", "ctn")),
    ("online_cifar100", "among all classes", ("er_plus", "scr", "er")),
    ("cifar100_10", "tasks, with the task given", ("lwf", "ccll", "finetune")),
    ("cifar100_10", "pretrained at 112", ("ccll_plus", "ranpac", "slda")),
    ("cifar100_10", "pretrained at 224", ("ranpac",)),
]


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
    """The README's table: a few rows of the leaderboard, on the seeds that they share."""
    lines = ["| Benchmark | Method | Accuracy | Seeds | Its paper |", "|---|---|---|---|---|"]
    for benchmark, title, methods in HEADLINES:
        for board in (b for b in leading(benchmark, records) if title in b.title):
            name = f"{board.title} ({board.scale})" if "epochs" in board.scale else board.title
            for entry in board.among(*methods).entries:
                theirs = entry.published if entry.runs.method in ("ctn", "ccll") else None
                cells = name, entry.name, f"{entry.mean:.1f}", len(entry.shared.seeds), theirs or ""
                lines.append(f"| {' | '.join(map(str, cells))} |")
                name = ""
    return "\n".join(lines)


if __name__ == "__main__":
    with atomic(sys.argv[1]) as scratch:
        scratch.write_bytes(png(forgetting(load())))
