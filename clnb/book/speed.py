"""Tables and a figure from a speed record."""

from statistics import mean, median
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from clnb.report.drawing import COLOURS
from clnb.report.grid import Grid

Speed = dict[str, Any]


def _seconds(side: dict[str, Any]) -> float:
    return median(run["seconds"] for run in side["runs"])


def _precision(side: dict[str, Any]) -> str:
    return side["runs"][0].get("precision", side.get("precision", "float32"))


def _rival(comparison: dict[str, Any]) -> str:
    return next(name for name, side in comparison["sides"].items() if side["side"] != "clnb")


def ratio(comparison: dict[str, Any], side: str = "clnb") -> float:
    """How many times faster than the rival a side is, by their median runs."""
    sides = comparison["sides"]
    return _seconds(sides[_rival(comparison)]) / _seconds(sides[side])


def _machine(record: Speed) -> str:
    hardware, runtime = record["hardware"], record["runtime"]
    chip = hardware["gpu"] or f"{hardware['processor']}, {runtime['threads']} threads"
    rate = record["matmul_flops"] / 1e9
    version = record["versions"]["torch"]
    return f"{chip}, PyTorch {version}; float32 products reach {rate:,.0f} GFLOP/s."


def targets(record: Speed) -> Grid:
    """Each measured figure beside its target."""

    def row(work: str, target: str, measured: str, met: bool) -> list[str]:
        return [work, target, measured, "met" if met else "missed"]

    rows = []
    for c in record["comparisons"]:
        for side, target in ({c["target_side"]: c["target"]} | c.get("more_targets", {})).items():
            if target:
                goal, found = f"at least {target}× {_rival(c)}", ratio(c, side)
                measured = f"{found:.2f}× in {_precision(c['sides'][side])}"
                rows.append(row(c["title"], goal, measured, found >= target))
    for method, seconds in record["steps"].items():
        (early, before), (late, after) = seconds.items()
        goal, growth = f"within 1.2× of task {early}", after / before
        rows.append(
            row(f"{method.upper()}, a step at task {late}", goal, f"{growth:.2f}×", growth <= 1.2)
        )
    peaks = [
        run["peak_bytes"]
        for c in record["comparisons"]
        if c["benchmark"] == "split_cifar100"
        for run in c["sides"]["clnb"]["runs"]
    ]
    if peaks and not record["hardware"]["gpu"]:
        peak = max(peaks) / 1e9
        rows.append(
            row("Peak memory on split_cifar100", "under 1.5 GB", f"{peak:.2f} GB", peak < 1.5)
        )
    return Grid(
        "Speed against its targets", ["Work", "Target", "Measured", ""], rows, [_machine(record)]
    )


def details(record: Speed) -> Grid:
    """Every side's times, memory and accuracy, and each work's limit."""
    rows, notes = [], []
    for c in record["comparisons"]:
        for name, side in c["sides"].items():
            seconds = [run["seconds"] for run in side["runs"]]
            rows.append(
                [
                    c["title"],
                    f"{name} ({_precision(side)})",
                    f"{median(seconds):.1f}",
                    f"{seconds[0]:.1f}",
                    f"{min(seconds):.1f}",
                    f"{ratio(c, name):.2f}×",
                    f"{max(run['peak_bytes'] for run in side['runs']) / 1e9:.2f}",
                    f"{mean(run['accuracy'] for run in side['runs']):.1f}",
                ]
            )
        limit = c["sides"]["clnb"]["runs"][0]["flops"] / record["matmul_flops"]
        rows.append([c["title"], "the limit", f"{limit:.1f}", "", "", "", "", ""])
        settings = ", ".join(f"{name}={value}" for name, value in c["settings"].items())
        notes.append(f"{c['title']}: {settings}; seeds 0 to {len(seconds) - 1}.")
    header = ["Work", "Side", "Median s", "First s", "Best s", "Speed", "Peak GB", "Accuracy"]
    return Grid("Every side", header, rows, [*notes, _machine(record)])


def plot_ratios(record: Speed) -> Figure:
    """A bar for each work: its speed over its rival's, with its target marked."""
    comparisons = record["comparisons"][::-1]
    figure, axes = plt.subplots(figsize=(6.4, 0.9 + 0.45 * len(comparisons)))
    names = [
        f"{c['title']}\nin {_precision(c['sides'][c['target_side']])}, over {_rival(c)}"
        for c in comparisons
    ]
    ratios = [ratio(c, c["target_side"]) for c in comparisons]
    axes.bar_label(axes.barh(names, ratios, color=COLOURS[5]), fmt="%.2f×", label_type="center")
    goals = [c["target"] or float("nan") for c in comparisons]
    axes.plot(goals, names, "D", color="black", label="target")
    axes.axvline(1, color="grey", linewidth=1, zorder=0)
    axes.set_xlabel("times faster")
    figure.legend(loc="outside upper right")
    return figure
