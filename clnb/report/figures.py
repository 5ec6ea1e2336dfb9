"""Figures drawn from records. Runs that cannot be compared go to separate panels."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from clnb.errors import InputError, unknown
from clnb.experiment.evaluate import Confusion
from clnb.experiment.records import scenario_matrix, score_after, weights
from clnb.metrics import mean_accuracy
from clnb.report.drawing import COLOURS
from clnb.report.loading import Records, as_records
from clnb.report.runs import Runs, Section, asked, only_section, sections
from clnb.report.scores import COSTS, flop_notes, score, summary

ACC = "ACC (%), task known"
MARKERS = "osD^vP<>"
COST_NAMES = ("parameters", "stored bytes", "training FLOPs", "training seconds")


def plain(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def _wrapped(label: str) -> str:
    """A label in lines short enough to leave room for the axes."""
    return textwrap.fill(label, 32, subsequent_indent="  ", break_long_words=False)


def mean_matrix(runs: Runs) -> np.ndarray:
    """The scenario's accuracy matrix averaged over seeds, with NaN where nothing was scored."""
    return np.array([scenario_matrix(record) for record in runs.records], float).mean(0)


def _sections(records: Records, varying: str | None = None) -> list[Section]:
    if not (found := sections(records, varying)):
        raise InputError("There are no records to draw.")
    return found


def draw_matrix(matrix: np.ndarray, ax: Axes, lowest: float, bar: bool = True) -> None:
    """Draw one accuracy matrix on a scale from `lowest` to 100."""
    tasks = range(1, len(matrix) + 1)
    sns.heatmap(
        pd.DataFrame(matrix, tasks, tasks),
        vmin=lowest,
        vmax=100,
        cmap="viridis",
        annot=len(matrix) <= 10,
        fmt=".0f",
        annot_kws={"size": 9 if len(matrix) <= 6 else 7},
        square=True,
        cbar=bar,
        cbar_kws={"label": "accuracy (%)", "shrink": 0.8},
        ax=ax,
    )
    ax.set(xlabel="scored on task", ylabel="after learning task")
    ax.tick_params(length=0, labelrotation=0)


def plot_matrix(records: Records) -> Figure:
    """The accuracy matrix of each method, averaged over seeds, on one colour scale."""
    found = _sections(records)
    rows = [(section, row) for section in found for row in section.rows]
    matrices = [mean_matrix(row) for _, row in rows]
    lowest = min(90, min(np.nanmin(matrix) for matrix in matrices) // 10 * 10)
    columns = min(2, len(rows))
    lines = -(-len(rows) // columns)
    size = (3 * columns + 0.8, 2.9 * lines)
    figure, axes = plt.subplots(lines, columns, figsize=size, squeeze=False, layout="constrained")
    for ax, (section, row), matrix in zip(axes.flat, rows, matrices, strict=False):
        draw_matrix(matrix, ax, lowest, bar=False)
        ax.set_title(plain(_wrapped(row.label) + (f"\n{section.title}" if len(found) > 1 else "")))
    for ax in axes.flat[len(rows) :]:
        ax.set_axis_off()
    figure.colorbar(axes[0, 0].collections[0], ax=axes, label="accuracy (%)", shrink=0.8 / lines)
    return figure


def _panels(found: list[Section]) -> tuple[Figure, Iterator[tuple[Axes, list[Runs]]]]:
    lines = [sum(len(_wrapped(row.label).splitlines()) for row in s.rows) for s in found]
    heights = [max(3.4, 0.22 * count) for count in lines]
    figure = plt.figure(figsize=(6.8, sum(heights)), layout="constrained")
    axes = figure.subplots(len(found), squeeze=False, height_ratios=heights)[:, 0]
    for ax, section in zip(axes, found, strict=True):
        ax.set_title(plain(textwrap.fill(section.title, 60)))
    return figure, ((ax, section.rows) for ax, section in zip(axes, found, strict=True))


def _marks(points: list[tuple[str, Any, Any]]) -> dict[str, Any]:
    """Seaborn's arguments for `(label, x, y)` points. Shape as well as colour names a label."""
    rows = [(plain(_wrapped(label)), x, y) for label, x, y in points]
    data = pd.DataFrame(rows, columns=["label", "x", "y"])
    palette = sns.color_palette(COLOURS[:7], data.label.nunique())  # 7, so that no pair repeats
    return {"data": data, "x": "x", "y": "y", "hue": "label", "style": "label", "palette": palette}


def _finish(ax: Axes, x: str, y: str) -> None:
    ax.set(xlabel=plain(x), ylabel=plain(y))
    if ax.get_legend():
        sns.move_legend(ax, "upper left", bbox_to_anchor=(1, 1), title=None, fontsize=8)


def plot_over_tasks(records: Records) -> Figure:
    """Mean accuracy on the tasks so far, after each task. Bands are one standard deviation."""
    figure, panels = _panels(_sections(records))
    for ax, rows in panels:
        points = [
            (row.label, task + 1, score_after(record, task))
            for row in rows
            for record in row.records
            for task, scores in enumerate(scenario_matrix(record))
            if None not in scores[: task + 1]
        ]
        sns.lineplot(**_marks(points), errorbar="sd", markers=True, dashes=False, ax=ax)
        ax.locator_params(axis="x", integer=True)
        _finish(ax, "tasks learned", f"accuracy so far (%), {asked(rows[0])}")
    return figure


def _cost_label(cost: str, rows: list[Runs]) -> str:
    notes = flop_notes(record for row in rows for record in row.records)
    lines = textwrap.wrap(" ".join(notes), 42) if cost == "train_flops" else []
    return "\n".join([COST_NAMES[COSTS.index(cost)], *lines])


def plot_cost(records: Records, cost: str = "stored_bytes") -> Figure:
    """ACC against `stored_bytes`, `parameters`, `train_flops` or `train_seconds`."""
    if cost not in COSTS:
        raise unknown("cost", cost, COSTS)
    figure, panels = _panels(_sections(records))
    for ax, rows in panels:
        means = [(row.label, summary(row, cost), summary(row, "score")) for row in rows]
        if points := [(label, x[0], y[0]) for label, x, y in means if x and x[0] and y]:
            sns.scatterplot(**_marks(points), s=70, ax=ax)
            if max(x for _, x, _ in points) > 10 * min(x for _, x, _ in points):
                ax.set_xscale("log")
                ax.xaxis.set_minor_formatter("")
            ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        _finish(ax, _cost_label(cost, rows), f"accuracy (%), {asked(rows[0])}")
    return figure


def plot_frontier(records: Records, published: Mapping[str, tuple[float, float]] = {}) -> Figure:
    """Accuracy against training FLOPs and against seconds. A line joins what nothing beats on both.

    Seconds are those of the one machine that has most runs, and are left out if none was timed.

    Args:
        records: results or records of one benchmark and scenario.
        published: other people's `(FLOPs, accuracy)` by name, which are marked as theirs.
    """
    section = only_section(records)
    rows = section.rows
    machines = Counter(row.hardware for row in rows if _own_seconds(row))
    costs = {
        _cost_label("train_flops", rows): [(summary(r, "train_flops") or [0])[0] for r in rows]
    }
    for machine, _ in machines.most_common(1):
        seconds = [_own_seconds(row) if row.hardware == machine else 0 for row in rows]
        costs[plain(f"training seconds\n{machine}")] = seconds
    figure = plt.figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots(1, len(costs), sharey=True, squeeze=False)[0]
    for ax, (label, cost) in zip(axes, costs.items(), strict=True):
        means = enumerate(zip(cost, (summary(row, "score") for row in rows), strict=True))
        points = sorted((x, y[0], place) for place, (x, y) in means if x and y)
        best = [(x, y) for x, y, _ in points if all(b <= y for a, b, _ in points if a <= x)]
        ax.step(*np.reshape(best, (-1, 2)).T, where="post", color="0.7", zorder=0)
        for x, y, place in points:
            look = {"marker": MARKERS[place % len(MARKERS)], "color": COLOURS[place % 7]}
            ax.plot(x, y, linestyle="", label=plain(_wrapped(rows[place].label)), **look)
        ax.set(xscale="log", xlabel=label)
        ticks = LogLocator(
            subs=(1, 3) if max(cost) < 100 * min(filter(None, cost), default=0) else (1,)
        )
        ax.xaxis.set(major_locator=ticks, major_formatter=EngFormatter(sep=""))
        ax.minorticks_off()
    for name, point in published.items():
        axes[0].plot(*point, "kx", label="published, not our run")
        axes[0].annotate(plain(name), point, (-4, 4), textcoords="offset points", ha="right")
    axes[0].set_ylabel(f"accuracy (%), {asked(rows[0])}")
    keys = {line.get_label(): line for ax in axes for line in ax.get_legend_handles_labels()[0]}
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, fontsize=8)
    figure.suptitle(plain(section.title), fontsize=10)
    return figure


def _own_seconds(runs: Runs) -> float:
    """Mean training seconds, or 0. One thread on a busy machine counts its share of them."""
    if timed := summary(runs, "train_seconds"):
        return timed[0]
    if any(r["hardware"].get("gpu") or r["runtime"].get("threads") != 1 for r in runs.records):
        return 0
    shares = [r["train_seconds"] * (r.get("cpu_seconds") or 0) / r["seconds"] for r in runs.records]
    return float(np.mean(shares)) if all(shares) else 0


def plot_setting(
    records: Records, setting: str, name: str = "score", along: Sequence[str] = ()
) -> Figure:
    """A score against a setting such as `memory`. Bars are one standard deviation.

    Each method and its other changed settings make a line. Name in `along` any settings that were
    changed in step with this one.
    """
    given = as_records(records)
    having = [record for record in given if setting in record["settings"]]
    if given and not having:
        raise unknown("setting", setting, {n for record in given for n in record["settings"]})
    figure, panels = _panels(_sections(having, varying=setting))
    for ax, rows in panels:
        points = []
        for row in rows:
            line = row.label_without(setting, *along)
            points += [(line, r["settings"][setting], score(r, name)) for r in row.records]
        marks = _marks(points)
        sns.lineplot(**marks, errorbar="sd", err_style="bars", markers=True, dashes=False, ax=ax)
        labels = {"acc": ACC, "score": f"ACC (%), {asked(rows[0])}"}
        _finish(ax, setting, labels.get(name, name.upper()))
    return figure


def plot_curves(records: Records, task: int | None = None) -> Figure:
    """Accuracy during the stream, from runs with `eval_every`: the mean, or one `task`'s."""
    figure, panels = _panels(_sections(records))
    for ax, rows in panels:
        if not all("curves" in record for row in rows for record in row.records):
            plt.close(figure)
            raise InputError("These runs have no curves. Run them with eval_every=N.")
        points = [
            (
                row.label_without("eval_every"),
                step,
                mean_accuracy(each, weights(record)) if task is None else each[task],
            )
            for row in rows
            for record in row.records
            for step, each in zip(*map(record["curves"].get, ("steps", "accuracy")), strict=True)
            if len(each) > (task or 0)
        ]
        sns.lineplot(**_marks(points), errorbar="sd", ax=ax)
        curves = rows[0].first["curves"]
        for place in np.flatnonzero(np.diff(curves["tasks"])):
            ax.axvline(curves["steps"][place], color="0.85", zorder=0)
        what = "so far" if task is None else f"on task {task + 1}"
        _finish(ax, "batches (grey lines: a new task)", f"accuracy {what} (%)")
    return figure


def plot_confusion(confusion: Confusion) -> Figure:
    """What `clnb.confusion` counted: a row for each true label, and a column for each answer."""
    names, few = [plain(str(label)) for label in confusion.labels], len(confusion.labels) <= 12
    figure, ax = plt.subplots(figsize=(4.4, 3.7) if few else (6.8, 6), layout="constrained")
    counts = pd.DataFrame(confusion.counts, names, names)
    look = {"annot_kws": {"size": 7}, "cbar_kws": {"label": "test images"}}
    sns.heatmap(counts, cmap="Blues", annot=few, fmt="d", square=True, ax=ax, **look)
    ax.set(xlabel="answer", ylabel="true label")
    ax.tick_params(axis="y", labelrotation=0)
    return figure
