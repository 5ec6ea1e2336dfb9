"""Tables, figures and widgets, drawn from records.

`load`, `select`, `table`, `paper_table` and `paired` work with the core install. The rest needs the
`notebooks` extra, and is imported on first use.
"""

import importlib
from typing import Any

from clnb.extras import needs_extra
from clnb.report.grid import Grid
from clnb.report.loading import load, select
from clnb.report.paper import paper_table
from clnb.report.scores import Difference, paired
from clnb.report.tables import Table, table

_LAZY = {
    "drawing": ("COLOURS", "style", "show"),
    "figures": (
        "plot_matrix",
        "plot_over_tasks",
        "plot_cost",
        "plot_frontier",
        "plot_setting",
        "plot_curves",
        "plot_confusion",
    ),
    "widgets": ("choose", "matrix_stepper", "compare_methods", "memory_slider"),
}
__all__ = ["Difference", "Grid", "Table", "load", "paired", "paper_table", "select", "table"]


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            with needs_extra():
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *(name for names in _LAZY.values() for name in names)]
