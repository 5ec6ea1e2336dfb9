"""A slider over what CCLL's group size costs."""

from collections.abc import Iterator, Sequence

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from clnb.book.growth import growth
from clnb.models import make_backbone
from clnb.report.drawing import COLOURS
from clnb.report.widgets import FAINT, choose


def alpha_slider(alphas: Sequence[int] = (1, 2, 4, 8), tasks: int = 10) -> ipywidgets.Widget:
    """Slide CCLL's `alpha`, and see what it costs on ResNet-18, counted as its paper counts."""
    shape, steps = (3, 32, 32), range(1, tasks + 1)
    network = make_backbone("resnet18", shape)
    costs = {alpha: growth(network, shape, 100, alpha) for alpha in alphas}
    curves = {a: [cost.parameters_after(t) / 1e6 for t in steps] for a, cost in costs.items()}

    def views() -> Iterator[tuple[int, Figure]]:
        for alpha, cost in costs.items():
            figure, ax = plt.subplots(figsize=(6.4, 3.2), layout="constrained")
            ax.plot(steps, np.transpose(list(curves.values())), color=FAINT, linewidth=1)
            ax.plot(steps, curves[alpha], "o-", color=COLOURS[0])
            ax.set(xlabel="tasks learned", ylabel="parameters (millions)")
            ax.set_title(
                f"alpha = {alpha}: a task adds {cost.task_parameters:,} parameters "
                f"({cost.parameter_percent:.2f}%) and {cost.flop_percent:.2f}% more FLOPs"
            )
            yield alpha, figure

    alt = "Parameters of a calibrated ResNet-18 grow in a line with the tasks, faster with alpha."
    return choose(views(), alt, "alpha", slider=True)
