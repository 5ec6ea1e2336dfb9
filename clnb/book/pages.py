"""A benchmark's page of results."""

from statistics import fmean

from IPython.display import Markdown, display

from clnb.book.papers import beside, paper
from clnb.book.papers.published import PAPERS
from clnb.data.catalogue import find_benchmark
from clnb.experiment.records import Record
from clnb.report.drawing import show, style
from clnb.report.figures import plot_cost, plot_matrix, plot_over_tasks
from clnb.report.loading import Records, load, select
from clnb.report.runs import Section, sections
from clnb.report.tables import Table
from clnb.report.widgets import compare_methods

MOST_LINES = 8
MOST_SECTIONS_DRAWN = 2


def benchmark_page(benchmark: str, records: Records | None = None) -> None:
    """Display a benchmark's results, from these records or the published ones, then the paper's."""
    find_benchmark(benchmark)
    style()
    own = select(load() if records is None else records, benchmark=benchmark)
    theirs = [
        grid
        for name in PAPERS
        for key, table in paper(name).tables.items()
        if table.main
        for grid in beside(name, key, own, benchmark)
    ]
    if not own:
        command = f"clnb run {_own_method(benchmark)} {benchmark}"
        display(Markdown(f"**Not run.** There is no record of it yet. To make one: `{command}`"))
    # The fullest comparison comes first, and what was scored on tuning data last.
    found = sorted(sections(own), key=lambda section: (_tuning(section), -len(section.rows)))
    for index, section in enumerate(found):
        section.rows.sort(key=lambda row: -fmean(record["acc"] for record in row.records))
        display(Table([section], costs=True))
        if index < MOST_SECTIONS_DRAWN and not (index and _tuning(section)):
            _draw(section)
    for grid in theirs:
        display(grid)


def _own_method(benchmark: str) -> str:
    return "ctn" if find_benchmark(benchmark).protocol.online else "ccll"


def _tuning(section: Section) -> bool:
    return section.rows[0].first["scale"] == "tuning"


def _draw(section: Section) -> None:
    rows, title = section.rows, section.title
    records: list[Record] = [record for row in rows for record in row.records]
    if len(rows) == 1:
        show(plot_matrix(records), f"The accuracy matrix of {rows[0].label} on {title}.")
        return
    ends = f"{rows[0].label} ends highest, and {rows[-1].label} lowest."
    if len(rows) <= MOST_LINES:
        show(plot_over_tasks(records), f"Accuracy after each task on {title}. {ends}")
    show(plot_cost(records), f"Final accuracy against stored bytes on {title}. {ends}")
    display(compare_methods(records))
