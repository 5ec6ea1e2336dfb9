"""The pictures of the teaching chapters. Each function returns a figure for `report.show`."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from clnb.report.drawing import COLOURS

# The outline tells the kinds apart where the colour cannot.
KINDS: dict[str, dict[str, Any]] = {
    "shared": {"fc": "#CFE6F5", "ec": COLOURS[0], "lw": 1, "label": "shared by all tasks"},
    "task": {"fc": "#FBDDC7", "ec": COLOURS[1], "lw": 2.5, "label": "depends on the task"},
    "frozen": {"fc": "#E4E4E4", "ec": "#555555", "ls": "--", "label": "frozen"},
    "memory": {"fc": "#CDEFE2", "ec": COLOURS[2], "ls": ":", "lw": 2, "label": "stored samples"},
    "step": {"fc": "white", "ec": "#555555"},
    "text": {"fc": "white", "ec": "white"},
}


def flow(boxes: Mapping[str, tuple[float, float, str, str]], arrows: str, bent: str = "") -> Figure:
    """A diagram of boxes and arrows.

    Args:
        boxes: each box's x and y in inches, its text, and its kind among `KINDS`.
        arrows: paths through the boxes' names, such as `"a>b>c d>b"`.
        bent: more paths, whose arrows arch over what lies between.
    """
    xs, ys = np.array([box[:2] for box in boxes.values()]).T
    keys = [look for k, look in KINDS.items() if any(box[3] == k for box in boxes.values())]
    keys = [look for look in keys if "label" in look]
    left, right = xs.min() - 0.6, xs.max() + 0.6
    bottom, top = ys.min() - (0.75 if keys else 0.4), ys.max() + (0.7 if bent else 0.4)
    figure = plt.figure(figsize=(right - left, top - bottom), layout="none")
    ax = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    ax.set_axis_off()
    patches = {}
    for name, (x, y, text, kind) in boxes.items():
        look = {"boxstyle": "round,pad=0.45"} | KINDS[kind]
        drawn = ax.text(x, y, text, ha="center", va="center", size=10, bbox=look)
        patches[name] = drawn.get_bbox_patch()
    for paths, bend in ((arrows, 0), (bent, -0.45)):
        for names in (path.split(">") for path in paths.split()):
            for start, end in zip(names, names[1:], strict=False):
                arrow = {"arrowstyle": "-|>", "color": "#333333", "shrinkA": 1, "shrinkB": 1}
                arrow |= {"patchA": patches[start], "patchB": patches[end]}
                arrow |= {"connectionstyle": f"arc3,rad={bend}"}
                ax.annotate("", boxes[end][:2], boxes[start][:2], arrowprops=arrow)
    if keys:
        ax.legend(handles=[Patch(**look) for look in keys], loc="lower center", ncols=len(keys))
    return figure


def picture_rows(rows: Mapping[str, Any], signed: bool = False, title: str = "") -> Figure:
    """A labelled row of images for each entry, given as `[N, H, W]` or `[N, 1, H, W]`.

    Each row has a grey scale of its own. With `signed`, negative is blue and positive is red.
    """
    stacks = [np.array(images.detach().float()) for images in rows.values()]
    size = min(0.6, 5.4 / max(map(len, stacks)))
    shape = (1.3 + size * max(map(len, stacks)), (size + 0.1) * len(rows) + 0.3 * bool(title))
    figure, axes = plt.subplots(len(rows), figsize=shape, squeeze=False, layout="constrained")
    for ax, label, stack in zip(axes[:, 0], rows, stacks, strict=True):
        reach = np.abs(stack).max()
        colours = ("RdBu_r", -reach, reach) if signed else ("gray", 0, reach)
        for place, image in enumerate(stack.reshape(-1, *stack.shape[-2:])):
            extent = (place, place + 0.92, 0, 0.92)
            ax.imshow(image, colours[0], vmin=colours[1], vmax=colours[2], extent=extent)
        ax.set(xlim=(0, max(map(len, stacks))), ylim=(0, 0.92))
        ax.set_axis_off()
        ax.text(-0.15, 0.46, label, ha="right", va="center", size=9)
    axes[0, 0].set_title(title)
    return figure


def bars(series: Mapping[str, Sequence[float]], groups: Sequence[str], ylabel: str) -> Figure:
    """For each of the `groups`, one labelled bar of each of the `series`."""
    figure, ax = plt.subplots(figsize=(6.4, 3.1), layout="constrained")
    width, hatches = 0.8 / len(series), ("", "//", "..", "xx", "\\\\")
    for place, (label, values) in enumerate(series.items()):
        where = np.arange(len(groups)) - 0.4 + (place + 0.5) * width
        drawn = ax.bar(where, values, width, label=label, hatch=hatches[place % len(hatches)])
        ax.bar_label(drawn, fmt="%.0f", size=8)
    ax.set_xticks(range(len(groups)), groups)
    ax.set_ylabel(ylabel)
    figure.legend(loc="outside upper center", ncols=min(len(series), 4))
    return figure


def two_valleys(pulls: Mapping[str, Sequence[float]]) -> Figure:
    """Two tasks' losses over two weights, and gradient descent on the new from the old's minimum.

    Each of the `pulls` gives a path: how firmly each weight is held at its starting value.
    """
    valleys = {
        "old task": (np.zeros(2), np.diag([0.1, 4.0]), "-"),
        "new task": (np.array([1.6, 1.5]), np.array([[1.0, 0.9], [0.9, 1.0]]), "--"),
    }
    figure, ax = plt.subplots(figsize=(6.4, 3.3), layout="constrained")
    grid = np.stack(np.meshgrid(np.linspace(-1.5, 4.5, 120), np.linspace(-1, 2.6, 120)), -1)
    for (label, (centre, curvature, line)), colour in zip(valleys.items(), COLOURS, strict=False):
        loss = ((grid - centre) @ curvature * (grid - centre)).sum(-1) / 2
        ax.contour(*grid.T, loss.T, [0.05, 0.25, 0.6], colors=colour, linestyles=line, alpha=0.7)
        ax.plot([], [], line, color=colour, label=f"low loss on the {label}")
    centre, curvature, _ = valleys["new task"]
    for (label, pull), colour, mark in zip(pulls.items(), COLOURS[6:1:-2], "osD", strict=False):
        path = [np.zeros(2)]
        for _ in range(300):
            path.append(path[-1] - 0.05 * (curvature @ (path[-1] - centre) + pull * path[-1]))
        ax.plot(*np.transpose(path), color=colour, marker=mark, markevery=[-1], label=label)
    ax.annotate("start", (0, 0), (-0.5, -0.1))
    ax.set(xlabel="first weight", ylabel="second weight", xticks=[], yticks=[])
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
