"""The papers' parameter counts, beside our counts of the same networks. Nothing is trained."""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from statistics import fmean

import clnb
from clnb.book.growth import Growth, growth
from clnb.book.papers.beside import NOT_RUN
from clnb.book.papers.matching import closest_alike
from clnb.book.papers.published import paper
from clnb.data import TaskSpec
from clnb.data.catalogue import BENCHMARKS
from clnb.experiment.records import Record
from clnb.models import Backbone, Controller, Stem, make_backbone
from clnb.report.grid import Grid
from clnb.report.tables import cost

CIFAR = (3, 32, 32)
# Image shape, stem, classes, embedding width and tasks: the reading that gives the paper's counts.
CTN_NETWORKS: dict[str, tuple[tuple[int, int, int], Stem, int, int, int]] = {
    "mlp": ((1, 28, 28), "plain", 10, 16, 20),
    "resnet18_slim": (CIFAR, "maxpool", 15, 64, 3),
    "resnet18": ((3, 84, 84), "imagenet", 50, 64, 10),
}


@cache
def ctn_parameters(backbone: str) -> tuple[int, int]:
    """The parameters of a backbone with its heads, and of its controller."""
    shape, stem, classes, embedding, tasks = CTN_NETWORKS[backbone]
    network = make_backbone(backbone, shape, stem)
    controller = Controller(network.widths, embedding)
    for _ in range(tasks):
        controller.grow()
    count = clnb.metrics.parameters
    return count(network) + (network.width + 1) * classes, count(controller)


def ctn_table4() -> Grid:
    """CTN's Table 4: what the controller adds to each backbone."""
    rows = []
    for backbone in CTN_NETWORKS:
        both = zip(paper("ctn").counts[backbone], ctn_parameters(backbone), strict=True)
        (base, our_base), (added, our_added) = both
        numbers = [f"{count:,}" for count in (base, our_base, added, our_added)]
        rows.append([backbone, *numbers, f"{added / base:.2%}", f"{our_added / our_base:.2%}"])
    header = [f"{w} {n}" for n in ("network", "controller", "increase") for w in ("Paper's", "Our")]
    note = "The slim ResNet's row counts only the three tuning tasks, as the paper's must have."
    return Grid("Table 4 of the CTN paper: parameters", ["Backbone", *header], rows, [note])


@cache
def _network(backbone: str) -> Backbone:
    return make_backbone(backbone, CIFAR)


@cache
def ccll_growth(
    alpha: int = 1, spatial: bool = True, channel: bool = True, classes: int = 60
) -> Growth:
    """What a task adds to ResNet-18, as the CCLL paper counts. Its Table 3 has 60 classes."""
    return growth(_network("resnet18"), CIFAR, classes, alpha, spatial=spatial, channel=channel)


@cache
def lenet_growth(backbone: str) -> Growth:
    """What a task adds to `lenet` or `lenet_bn`, as the paper's Table 2 counts."""
    return growth(_network(backbone), CIFAR, 100, norms=True)


def capacity(records: Sequence[Record], backbone: str) -> float:
    """The parameters that runs held at the end, on average, as a share of one LeNet's."""
    return fmean(r["parameters"] for r in records) / lenet_growth(backbone).base_parameters


def ccll_table3() -> Grid:
    """The counts of CCLL's Table 3: percent more parameters a task, and percent more FLOPs."""
    rows = []
    for alpha, spatial, channel, weights, flops in paper("ccll").counts["growth"]:
        ours = ccll_growth(alpha, spatial, channel)
        modules = compress([f"spatial, alpha = {alpha}", "channel-wise"], [spatial, channel])
        numbers = (weights, ours.parameter_percent, flops, ours.flop_percent)
        rows.append([" and ".join(modules) or "none", *(f"{n:.4f}%" for n in numbers)])
    header = ["Modules", "Paper's parameters", "Our parameters", "Paper's FLOPs", "Our FLOPs"]
    return Grid("Table 3 of the CCLL paper: what a task adds to ResNet-18", header, rows)


def ccll_stored_bytes(tasks: int = 10) -> list[int]:
    """All that CCLL on ResNet-18 must store after each task of `cifar100_10`."""
    protocol = BENCHMARKS["cifar100_10"].protocol
    # The paper's CCLL keeps no density for inferring the task.
    learner, sizes = clnb.learners.find_method("ccll")(protocol, density_rank=None), []
    for index in range(tasks):
        learner.grow(TaskSpec(index, list(range(10 * index, 10 * index + 10)), list(range(10))))
        sizes.append(clnb.metrics.stored_bytes(learner))
    return sizes


def ccll_capacities(records: Sequence[Record]) -> Grid:
    """The capacities of CCLL's Table 2, beside what our runs of ten tasks held and spent."""
    rows, cells = [], paper("ccll").table("table2").parts[0].cells
    found = closest_alike(cells, records)
    for cell, match in zip(cells, found, strict=True):
        ours = [NOT_RUN, "", ""]
        if match and "tasks" not in match.differences:
            ours = [
                f"{capacity(match.runs.records, cell.settings['backbone']):.1%}",
                *(cost(match.runs, n) for n in ("stored_bytes", "train_flops")),
            ]
        rows.append([cell.label, f"{cell.paper['capacity'][0]:g}%", *ours])
    header = ["Method", "Paper's capacity", "Our capacity", "Our bytes", "Our training FLOPs"]
    note = (
        "Our capacity counts every parameter that the learner holds, a teacher's included, in "
        "percent of one LeNet with all its heads. "
    )
    size = next((match.size_text for match in found if match), "") or "the paper's scale"
    return Grid(
        "Table 2 of the CCLL paper: the cost", header, rows, [f"{note}Every row has {size}."]
    )
