"""What an accuracy costs. `python -m clnb.book.frontier FILE.png` draws the README's picture."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.figure import Figure

from clnb.book import names
from clnb.book.variants import Variant
from clnb.experiment.records import Record
from clnb.files import atomic
from clnb.metrics import FlopCounter
from clnb.models import make_backbone
from clnb.models.experts import Experts
from clnb.report.drawing import COLOURS, png, style
from clnb.report.loading import load, runs_of
from clnb.report.runs import Runs
from clnb.report.scores import summary
from clnb.upgrade import counted_alike

AUTO = {"precision": "auto"}
SPLIT: list[Variant] = [("ctn", {}), ("er", {}), ("er_plus", {})]
SPLIT += [(method, AUTO) for method in ("mkd", "mose", "er_fast", "patch_lda")]
MOSES_PROTOCOL: dict[str, Any] = {"tasks": 10, "first_classes": 10, "class_order": "sorted"}
MOSES_PROTOCOL |= {"scoring": "ends"} | AUTO
ONLINE: list[Variant] = [
    ("er_fast", {"write_rule": "reservoir"}),
    ("patch_lda", {}),
    ("mkd", {"write_rule": "reservoir", "backbone": "resnet18"}),
    ("mose", {"write_rule": "reservoir", "backbone": "resnet18"}),
]
MOSES_ACCURACY = 47.0  # the mean of 15 runs in the README of its authors' code, at commit 0515c45
MOSES_IMAGES = 500 * 4 * (10 + 64) + 4500 * 4 * (32 + 64)  # in the first task's steps, and the rest
CROWDED = ("ER-fast", "MKD")  # their names go below their points


@cache
def published() -> dict[str, tuple[float, float]]:
    """MOSE's own accuracy, at the FLOPs that its network takes here, less those of its heads."""
    with torch.random.fork_rng([]):
        network, x = Experts(make_backbone("resnet18", (3, 32, 32))), torch.zeros(2, 3, 32, 32)
    with FlopCounter() as counter:
        network(x).sum().backward()
    return {"MOSE": (counter.flops / len(x) * MOSES_IMAGES, MOSES_ACCURACY)}


def split_runs(records: Sequence[Record]) -> list[Runs]:
    """The stored runs of `SPLIT`, with their FLOPs counted as a table of them counts."""
    records = counted_alike(records)
    found = (runs_of(method, "split_cifar100", records, **own) for method, own in SPLIT)
    return [Runs(runs) for runs in found if runs]


def online_runs(records: Sequence[Record]) -> list[Runs]:
    """The stored runs of `ONLINE`."""
    found = (runs_of(m, "online_cifar100", records, **MOSES_PROTOCOL, **own) for m, own in ONLINE)
    return [Runs(runs) for runs in found if runs]


def point(runs: Runs) -> tuple[float, float]:
    """The mean FLOPs and accuracy."""
    flops, accuracy = summary(runs, "train_flops"), summary(runs, "score")
    assert flops and accuracy
    return flops[0], accuracy[0]


def picture(records: Sequence[Record]) -> Figure:
    """Accuracy against training FLOPs on both benchmarks, with each point named."""
    style()
    figure, axes = plt.subplots(1, 2, figsize=(6.6, 2.8), layout="constrained")
    panels = {
        "Split CIFAR-100, task given": (split_runs(records), {}),
        "Online CIFAR-100, among all classes": (online_runs(records), published()),
    }
    for ax, (title, (rows, theirs)) in zip(axes, panels.items(), strict=True):
        marks = [(names.method(runs.method), point(runs), "o") for runs in rows]
        marks += [(f"{name}\n(published)", place, "x") for name, place in theirs.items()]
        for name, (flops, accuracy), marker in marks:
            colour = COLOURS[1 if name in ("ER-fast", "Patch LDA") else 0]
            ax.plot(flops / 1e12, accuracy, marker, color=colour)
            label: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "size": 8}
            ax.annotate(name, (flops / 1e12, accuracy), (0, -12 if name in CROWDED else 5), **label)
        ax.set(title=title, xscale="log", xlabel="training TFLOPs")
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.margins(0.18)
    axes[0].set_ylabel("accuracy after one pass (%)")
    return figure


if __name__ == "__main__":
    with atomic(sys.argv[1]) as scratch:
        scratch.write_bytes(png(picture(load())))
