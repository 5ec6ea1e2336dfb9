"""Tables, figures and widgets, drawn from records.

`load`, `select`, `table`, `paper_table` and `paired` work with the core install. The rest needs the
`notebooks` extra, and is imported on first use.
"""

from functools import partial

from clnb.extras import lazily
from clnb.report.grid import Grid
from clnb.report.loading import load, select
from clnb.report.paper import paper_table
from clnb.report.scores import Difference, paired
from clnb.report.tables import Table, table

_HOMES = {
    "drawing": "COLOURS style show",
    "figures": "plot_matrix plot_over_tasks plot_cost plot_frontier plot_setting plot_curves "
    "plot_confusion",
    "widgets": "choose matrix_stepper compare_methods memory_slider",
}
__all__ = ["Difference", "Grid", "Table", "load", "paired", "paper_table", "select", "table"]
__getattr__ = partial(lazily, __name__, _HOMES, extra="notebooks")


def __dir__() -> list[str]:
    return [*__all__, *" ".join(_HOMES.values()).split()]
