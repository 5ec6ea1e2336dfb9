"""Tables and a figure from a speed record."""

from statistics import mean, median
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from clnb.book.timing.features import FEATURES
from clnb.book.timing.interfaces import LATE_TASK
from clnb.plans.grid import spell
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
    alone = record.get("clock") == "process_time"
    threads = "one thread, by the process's CPU time" if alone else f"{runtime['threads']} threads"
    chip = hardware["gpu"] or f"{hardware['processor']}, {threads}"
    rate = record["matmul_flops"] / 1e9
    version = record["versions"]["torch"]
    return f"{chip}, PyTorch {version}; float32 products reach {rate:,.0f} GFLOP/s."


def _command(record: Speed) -> str:
    return "make gpu-check" if record["hardware"]["gpu"] else "make speed"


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
    for method, seconds in record.get("steps", {}).items():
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
    header, command = ["Work", "Target", "Measured", ""], _command(record)
    return Grid("Speed against its targets", header, rows, [_machine(record)], [command])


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
        if own := c["sides"]["clnb"].get("settings"):
            settings += f", and on our side {spell(own)}"
        notes.append(f"{c['title']}: {settings}; seeds 0 to {len(seconds) - 1}.")
    header = ["Work", "Side", "Median s", "First s", "Best s", "Speed", "Peak GB", "Accuracy"]
    return Grid("Every side", header, rows, [*notes, _machine(record)], [_command(record)])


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


def whole_seconds(side: dict[str, Any]) -> float:
    """A side's time for the whole stream. One that was timed on a `fraction` is scaled up."""
    return _seconds(side) / side.get("settings", {}).get("fraction", 1)


def race(record: Speed) -> Grid:
    """Each side's time for a whole benchmark, as a multiple of each of the first two sides'."""
    (work,) = record["comparisons"]
    ours, rows = list(work["sides"])[:2], []
    for name, side in work["sides"].items():
        scaled, seconds = "fraction" in side.get("settings", {}), whole_seconds(side)
        accuracy = "" if scaled else f"{mean(run['accuracy'] for run in side['runs']):.1f}"
        times = [f"{seconds / whole_seconds(work['sides'][own]):.1f}×" for own in ours]
        shown = f"about {seconds:.0f}" if scaled else f"{seconds:.1f}"
        rows.append([f"{name} ({_precision(side)})", accuracy, shown, *times])
    header = ["Side", "ACC, seed 0", "Seconds", *(f"Over {name}" for name in ours)]
    notes = ["“About” is a short stream of all the tasks, scaled up.", _machine(record)]
    return Grid(work["title"], header, rows, notes, [_command(record)])


def features(record: Speed) -> Grid:
    """Each feature's seconds through each interface, and how its cost grows."""
    rows, timed = [], record["features"]
    for name, feature in FEATURES.items():
        cells = [", ".join(f"{s:.2f}" for s in each.get(name, ())) for each in timed.values()]
        seconds, sizes = timed["Python"][name], feature.sizes
        growth = seconds[-1] / seconds[0] / (sizes[-1] / sizes[0]) ** feature.power
        size = f"{', '.join(map(str, sizes))} {feature.unit}"
        rows.append([name.replace("`", ""), size, *cells, f"{growth:.1f}" if sizes[1:] else ""])
    note = (
        "Growth is the large input's time in Python over the small one's, for equal work: 1 is in "
        "proportion. Every command includes the start-up."
    )
    header = ["Feature", "Inputs", *timed, "Growth"]
    return Grid(
        "Seconds for each feature", header, rows, [note, _machine(record)], [_command(record)]
    )


def methods(record: Speed) -> Grid:
    """Each method's time for a batch, early and late."""
    rows = [
        [name, f"{1e3 * early:.1f}", f"{1e3 * late:.1f}", f"{late / early:.1f}×"]
        for name, (early, late) in record["methods"].items()
    ]
    header = ["Method", "Task 2", f"Task {LATE_TASK}", "Growth"]
    return Grid(
        "Milliseconds for a batch of 4", header, rows, [_machine(record)], [_command(record)]
    )
