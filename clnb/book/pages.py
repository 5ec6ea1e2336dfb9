"""The pages of results: the leaderboard, and one for each benchmark."""

from collections.abc import Sequence
from html import escape
from statistics import fmean

from IPython.display import HTML, Markdown, display

from clnb.book import leaderboard, names
from clnb.book.leaderboard import Board
from clnb.book.lessons import fold
from clnb.book.papers import beside, paper
from clnb.book.papers.published import PAPERS
from clnb.data.catalogue import find_benchmark
from clnb.experiment.records import Record, headline
from clnb.plans.notebooks import shipped_notebooks
from clnb.report.drawing import show, style
from clnb.report.figures import plot_frontier, plot_matrix
from clnb.report.loading import Records, load, select
from clnb.report.runs import pretrained_base, sections
from clnb.report.tables import Table
from clnb.report.widgets import compare_methods

FRONTIERS = ("split_cifar100", "online_cifar100")
"""The benchmarks whose rankings also show what each accuracy costs."""


def show_board(board: Board, table: bool = True) -> None:
    """A ranking's sentence and picture, and its table, open or folded."""
    display(Markdown(f"{board.sentence()} *{board.scale}.*"))
    if board.entries[1:]:
        show(board.figure(), board.alt())
    if table:
        display(board.grid())
    else:
        fold("The table, with seeds, links and commands", board.grid())


def leaderboard_page(records: Sequence[Record]) -> None:
    """Display every benchmark's main rankings, and fold those that hold its other methods."""
    style()
    ran = {record["benchmark"] for record in records}
    order = [*names.BENCHMARKS, *sorted(ran - names.BENCHMARKS.keys())]
    found = {name: every for name in order if (every := leaderboard.boards(name, records))}
    links = [f'<a href="#{escape(n)}">{escape(names.benchmark(n))}</a>' for n in found]
    display(HTML(f"<p>{' · '.join(links)}</p>"))
    for benchmark, every in found.items():
        main, page = leaderboard.featured(every), shipped_notebooks().get(benchmark)
        for board in main:
            title = _heading(board, main)
            link = f'<a href="{page.stem}.html">{title}</a>' if page else title
            anchor = f' id="{escape(benchmark)}"' if board is main[0] else ""
            display(HTML(f'<p class="clnb-board"{anchor}>{link}</p>'))
            show_board(board, table=False)
            if benchmark in FRONTIERS and board is main[0]:
                _frontier([b for b in every if (b.title, b.data) == (board.title, board.data)])
        shown = set().union(*(board.methods for board in main))
        for board in every:
            if new := [entry.name for entry in board.entries if entry.runs.method not in shown]:
                fold(f"At another size: {', '.join(new)}", board.grid())
                shown |= board.methods


def benchmark_page(benchmark: str, records: Records | None = None) -> None:
    """Display a benchmark's results, from these records or the published ones, then the paper's."""
    find_benchmark(benchmark)
    style()
    known = select(load() if records is None else records)
    own = select(known, benchmark=benchmark)
    every = leaderboard.boards(benchmark, known)
    main = leaderboard.featured(every)
    if not own:
        command = f"clnb run {_own_method(benchmark)} {benchmark}"
        display(Markdown(f"**Not run.** There is no record of it yet. To make one: `{command}`"))
    for board in main:
        if board is not main[0]:
            display(HTML(f'<p class="clnb-board">{_heading(board, main)}</p>'))
        show_board(board)
        if board is main[0] and not pretrained_base(board.first):
            _explorer(board)
    fold("Rankings at other sizes", *(b.grid() for b in every if b not in main and b.entries[1:]))
    for title, tuning in (("Every run, with its costs", False), ("Searches on tuning data", True)):
        found = sections([record for record in own if (record["scale"] == "tuning") == tuning])
        for section in found:
            section.rows.sort(key=lambda row: -fmean(map(headline, row.records)))
        tables = [Table([section], costs=not tuning) for section in found]
        _show(title, tables, folded=bool(main))
    theirs = [
        grid
        for name in PAPERS
        for key, table in paper(name).tables.items()
        if table.main
        for grid in beside(name, key, own, benchmark, apart=True)
    ]
    _show("Beside the paper's tables", theirs, folded=bool(own))


def _heading(board: Board, main: Sequence[Board]) -> str:
    """A board's title, with its network if an earlier one asks the same question."""
    first = next(other for other in main if other.title == board.title)
    return escape(board.title if board is first else f"{board.title}, on {board.network}")


def _show(title: str, tables: Sequence[object], folded: bool) -> None:
    if folded:
        fold(title, *tables)
    for table in () if folded else tables:
        display(table)


def _own_method(benchmark: str) -> str:
    protocol = find_benchmark(benchmark).protocol
    return "er" if protocol.budget else "ctn" if protocol.online else "ccll"


def _explorer(board: Board) -> None:
    if len(board.entries) == 1:
        show(plot_matrix(board.records), f"The accuracy matrix on {board.title}.")
        return
    shared = [record for entry in board.entries for record in entry.shared.records]
    alike = select(shared, scenario=board.scenario)
    if len(sections(alike)) == 1:
        display(Markdown("Choose one of these methods, to see how each task fared."))
        display(compare_methods(alike, {e.runs.label: e.name for e in board.entries}))


def _frontier(boards: Sequence[Board]) -> None:
    racing = [e for board in boards for e in board.entries if e.runs.method not in names.REFERENCES]
    records = [record for entry in racing for record in entry.shared.records]
    alike = select(records, scenario=boards[0].scenario, fingerprint=boards[0].first["fingerprint"])
    display(
        Markdown("**What the accuracy costs.** The line joins those that nothing beats on both.")
    )
    alt = f"Each method's accuracy against its training FLOPs and seconds on {boards[0].title}."
    show(plot_frontier(alike), alt)
