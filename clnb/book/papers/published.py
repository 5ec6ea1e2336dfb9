"""The papers' own figures, read from the TOML files in this folder."""

import tomllib
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from clnb.data.regroup import CTN_SPLITS
from clnb.errors import unknown

PAPERS = ("ctn", "ccll")


@dataclass(frozen=True)
class Cell:
    """A run that a paper reports: a row of one of its tables, on one benchmark."""

    method: str
    benchmark: str
    settings: dict[str, Any] = field(default_factory=dict)
    label: str = ""
    paper: dict[str, list[float]] = field(default_factory=dict)
    """Each score's mean, then its deviation if the paper gives one."""
    curve: list[float] = field(default_factory=list)
    """The paper's mean accuracy after each task, where it prints that."""
    fault: str = ""
    why: str = ""
    """What explains it, if our run at the paper's scale is far from the paper's figure."""
    if_reduced: str = ""
    """What a reader should know if a reduced run of ours stands in this row."""

    def __post_init__(self) -> None:
        if self.benchmark == "split_mini_imagenet":  # its authors' tasks are known
            object.__setattr__(self, "settings", self.settings | {"class_order": "ctn"})


def as_authors_ran(cell: Cell) -> Cell:
    """A run of the CTN paper under its authors' conditions, where those are not equal terms.

    Their CTN has its code's quirks, their baselines' ResNet a ReLU after each block, and their MER
    and BCL none of our tuning. They released no A-GEM, so it has their GEM's way with batch norm.
    Their tasks of CIFAR-100 hold other classes than ours.
    """
    if cell.benchmark in CTN_SPLITS:
        cell = replace(cell, settings=cell.settings | {"class_order": "ctn"})
    if cell.method == "ctn":
        return replace(cell, method="ctn_authors")
    untuned = {"mer": {"lr": 0.03}, "bcl": {"lr": 0.03, "updates": 2, "inner_steps": 1}}
    if cell.benchmark == "permuted_mnist":
        return replace(cell, settings=cell.settings | untuned.get(cell.method, {}))
    if cell.method.startswith("ctn") or cell.method in ("independent", "offline"):
        return cell
    tracked = {"side_statistics": True} if cell.method in ("gem", "agem") else {}
    return replace(cell, settings=cell.settings | {"block_relu": True} | tracked)


@dataclass(frozen=True)
class Part:
    """The rows of a table that share a benchmark and some settings."""

    benchmark: str
    settings: dict[str, Any]
    cells: list[Cell]


@dataclass(frozen=True)
class PaperTable:
    """A table or a figure of a paper, and the plan that reproduces it."""

    title: str
    plan: str
    scores: list[str]
    parts: list[Part]
    faults: list[str] = field(default_factory=list)
    blank: str = "see the paper"
    """What stands where we have no figure of the paper's."""
    digits: int = 2
    """The decimals that the paper prints."""
    main: bool = False
    """Whether its benchmarks' pages show it."""
    alike: bool = False
    """Whether its rows mean something only beside each other, so that ours must share a size."""

    def accuracy(self, method: str, benchmark: str) -> float:
        """The paper's ACC in a method's first row on a benchmark."""
        cells = (cell for part in self.parts if part.benchmark == benchmark for cell in part.cells)
        return next(cell.paper["acc"][0] for cell in cells if cell.method == method)


@dataclass(frozen=True)
class Paper:
    """All the figures that we quote from one paper."""

    tables: dict[str, PaperTable]
    counts: dict[str, Any]

    def table(self, name: str) -> PaperTable:
        """One table or figure, such as `table1` or `figure3`."""
        if name not in self.tables:
            raise unknown("table", name, self.tables)
        return self.tables[name]


@cache
def paper(name: str) -> Paper:
    """The figures of the `ctn` or the `ccll` paper. They are the authors', not ours."""
    if name not in PAPERS:
        raise unknown("paper", name, PAPERS)
    data = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))
    tables = {}
    for key, table in data["tables"].items():
        table["title"] = f"{table['title']} of the {data['name']} paper"
        table["parts"] = [_part(data.get("reasons", {}), **part) for part in table["parts"]]
        tables[key] = PaperTable(**table)
    return Paper(tables, data["counts"])


def _part(
    reasons: dict[str, str], benchmark: str, rows: list[Any], settings: dict[str, Any] | None = None
) -> Part:
    shared = settings or {}
    for row in rows:
        row["settings"] = shared | row.get("settings", {})
        if "why" in row:
            row["why"] = reasons[row["why"]]
    return Part(benchmark, shared, [Cell(benchmark=benchmark, **row) for row in rows])
