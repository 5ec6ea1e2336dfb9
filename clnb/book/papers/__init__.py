"""What the two papers report, beside what we measured."""

from clnb.book.papers import counts, sweeps
from clnb.book.papers.beside import beside
from clnb.book.papers.matching import closest, pairs
from clnb.book.papers.published import Cell, paper
from clnb.book.papers.scoreboard import how_firm, plot_tally, scoreboard, tally
from clnb.book.papers.settling import settle

__all__ = [
    "Cell",
    "beside",
    "closest",
    "counts",
    "how_firm",
    "pairs",
    "paper",
    "plot_tally",
    "scoreboard",
    "settle",
    "sweeps",
    "tally",
]
