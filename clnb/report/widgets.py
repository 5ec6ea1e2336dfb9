"""Widgets that need no kernel: every view is drawn beforehand, and the browser switches them."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from clnb.errors import InputError
from clnb.experiment.records import score_after
from clnb.experiment.run import run
from clnb.report.drawing import COLOURS, SCREEN_DPI, image_tag
from clnb.report.figures import draw_matrix, mean_matrix, plain
from clnb.report.loading import Records, as_records
from clnb.report.runs import Runs, Section, asked, only_section
from clnb.report.scores import plus_minus, summary
from clnb.report.tables import seeds_named

MOST_STEPS = 12
FAINT = "#C8C8C8"


def choose(
    views: Mapping[Any, Any] | Iterable[tuple[Any, Any]],
    alt: str = "",
    name: str = "Show",
    slider: bool = False,
) -> ipywidgets.Widget:
    """A menu or a slider that switches among views. It works on a published page too.

    Args:
        views: a label for each figure or table, as a dict or as pairs. Figures are closed.
        alt: what the figures show. Each one's alt text adds its label.
        name: the word beside the control. Keep LaTeX out of it and of the labels.
        slider: a slider in place of a menu.
    """
    labels, pages = [], []
    for label, view in views.items() if isinstance(views, Mapping) else views:
        if isinstance(view, Figure):
            # Uncropped, the views are all one size, so the page holds still.
            html = image_tag(view, alt and f"{alt} {name}: {label}.", SCREEN_DPI, crop=False)
        else:
            html = view._repr_html_()
        labels.append(str(label))
        pages.append(ipywidgets.HTML(html))
    if not pages:
        raise InputError("There is nothing to choose from.")
    kind = ipywidgets.SelectionSlider if slider else ipywidgets.Dropdown
    control = kind(options=labels, description=name, style={"description_width": "initial"})
    control.layout.max_width = "95%"
    if hasattr(ipywidgets, "Stack"):
        stack = ipywidgets.Stack(pages, selected_index=0)
    else:  # ipywidgets 7, as in Colab
        stack = ipywidgets.Tab(pages)
        for index, label in enumerate(labels):
            stack.set_title(index, label)
    ipywidgets.jslink((control, "index"), (stack, "selected_index"))
    return ipywidgets.VBox([control, stack])


def _two_panels(title: str) -> tuple[Figure, Any, Any]:
    # Fixed margins draw several times faster than a layout engine, and there are many views.
    margins = {"left": 0.07, "right": 0.98, "bottom": 0.15, "top": 0.85, "wspace": 0.35}
    figure, (left, right) = plt.subplots(1, 2, figsize=(7, 3.3), layout="none", gridspec_kw=margins)
    lines = (textwrap.shorten(line, 85, placeholder=" …") for line in title.splitlines())
    figure.suptitle(plain("\n".join(lines)), fontsize=9)
    return figure, left, right


def _about(section: Section, row: Runs) -> str:
    return f"{section.title}; {seeds_named(row.seeds)}; {row.first['scale']} scale"


def _mean_after_each_task(row: Runs) -> np.ndarray:
    tasks = range(len(row.first["matrix"]))
    return np.mean([[score_after(record, task) for task in tasks] for record in row.records], 0)


def _draw_tasks(matrix: np.ndarray, step: int, ax: Any) -> None:
    """Each task's accuracy after task `step`, beside that when it was learned."""
    tasks = np.arange(1, len(matrix) + 1)
    ax.bar(tasks, np.nan_to_num(matrix[step]), label="now")
    ax.plot(tasks, matrix.diagonal(), "_k", markersize=9, label="when learned")
    ax.set(xlabel="task", ylabel="accuracy (%)", ylim=(0, 115), yticks=range(0, 101, 20))
    ax.locator_params(axis="x", integer=True)
    ax.legend(ncols=2, loc="upper center", fontsize=8, borderaxespad=0)


def matrix_stepper(records: Records) -> ipywidgets.Widget:
    """Step through one method's accuracy matrix a task at a time, in at most twelve steps."""
    section = only_section(records)
    if len(section.rows) != 1:
        raise InputError("Step through the matrix of one method with one set of settings.")
    row = section.rows[0]
    matrix = mean_matrix(row)
    tasks, scored = np.arange(1, len(matrix) + 1), np.flatnonzero(~np.isnan(matrix[:, 0]))

    def views() -> Iterator[tuple[int, Figure]]:
        for step in np.unique(np.linspace(scored[0], scored[-1], MOST_STEPS).round().astype(int)):
            mean = _mean_after_each_task(row)[step]
            title = f"{row.label} after task {step + 1}: mean {mean:.1f}%\n{_about(section, row)}"
            figure, left, right = _two_panels(title)
            so_far = np.where(tasks[:, None] <= step + 1, matrix, np.nan)
            draw_matrix(so_far, left, min(90, np.nanmin(matrix) // 10 * 10), bar=False)
            _draw_tasks(so_far, step, right)
            yield step + 1, figure

    alt = f"The accuracy matrix of {row.label} so far, beside bars of each task's accuracy."
    return choose(views(), alt, "After task", slider=True)


def compare_methods(records: Records, names: Mapping[str, str] | None = None) -> ipywidgets.Widget:
    """Pick a method, and see its matrix and its curve among those of the others.

    `names` has shorter names for the rows' labels.
    """
    section = only_section(records)
    matrices = [mean_matrix(row) for row in section.rows]
    tasks = np.arange(1, len(matrices[0]) + 1)
    curves = [_mean_after_each_task(row) for row in section.rows]
    lowest = min(90, min(map(np.nanmin, matrices)) // 10 * 10)

    def views() -> Iterator[tuple[str, Figure]]:
        shown = zip(section.rows, matrices, curves, strict=True)
        # A method that trains on all tasks at once has one row, which is a poor first view.
        for row, matrix, curve in sorted(shown, key=lambda view: bool(np.isnan(view[1][0, 0]))):
            name = (names or {}).get(row.label, row.label)
            title = f"{plus_minus(summary(row, 'score'))}%: {name}\n{_about(section, row)}"
            figure, left, right = _two_panels(title)
            draw_matrix(matrix, left, lowest, bar=len(matrix) > 10)
            if row.first["settings"].get("scoring") == "ends":  # nothing was scored in between
                _draw_tasks(matrix, len(matrix) - 1, right)
            else:
                right.plot(tasks, np.transpose(curves), color=FAINT, linewidth=1)
                right.plot(tasks, curve, "o-", color=COLOURS[0], markersize=4)
                right.set(xlabel="tasks learned", ylabel="accuracy so far (%)")
                right.locator_params(axis="x", integer=True)
            yield name, figure

    alt = "One method's accuracy matrix, beside how its accuracy moved over the tasks."
    return choose(views(), alt, "Method")


def memory_slider(records: Records | None = None, along: Sequence[str] = ()) -> ipywidgets.Widget:
    """Slide the memory size, and see each method's accuracy.

    With no records, or records of one size alone, it first trains ER and CTN on the shipped digits.
    Name in `along` any settings that were changed in step with `memory`.
    """
    having = [r for r in as_records(records or []) if "memory" in r["settings"]]
    if len({record["settings"]["memory"] for record in having}) < 2:
        having = [
            run(method, "permuted_digits", fraction=0.3, memory=slots, progress=False).record
            for method in ("er", "ctn")
            for slots in (10, 25, 50)
        ]
    section = only_section(having)
    by_size: dict[int, dict[str, Runs]] = {}
    for row in section.rows:
        label = row.label_without("memory", *along)
        by_size.setdefault(row.first["settings"]["memory"], {})[label] = row
    labels = list(dict.fromkeys(label for rows in by_size.values() for label in rows))
    fixed = {bool(record["settings"].get("fixed_memory")) for record in having}
    slots_are = "slots" if len(fixed) > 1 else "slots in all" if any(fixed) else "slots a task"
    accuracy = f"ACC (%), {asked(section.rows[0])}"

    def views() -> Iterator[tuple[int, Figure]]:
        for size, rows in sorted(by_size.items()):
            found = [summary(rows[label], "score") if label in rows else None for label in labels]
            texts = [
                f"{plus_minus(own)} ({seeds_named(rows[label].seeds)})" if own else "not run"
                for label, own in zip(labels, found, strict=True)
            ]
            figure, ax = plt.subplots(figsize=(6.4, 1.2 + 0.35 * len(labels)), layout="constrained")
            bars = ax.barh(list(map(plain, labels)), [own[0] if own else 0 for own in found])
            ax.bar_label(bars, texts, padding=4, fontsize=8)
            ax.set(xlim=(0, 135), xticks=range(0, 101, 20), xlabel=accuracy)
            ax.set_title(plain(f"{size} {slots_are}: {section.title}"))
            ax.invert_yaxis()
            yield size, figure

    return choose(views(), "Bars of each method's accuracy.", slots_are.capitalize(), slider=True)
