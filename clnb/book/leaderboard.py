"""Rankings: a row for each method, among runs of one benchmark, scenario and size.

Which of a method's runs stand for it never depends on a score. It is those that the papers' tables
show, or else those nearest its defaults.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from clnb.book import names, others, rivals
from clnb.book.papers.matching import INCIDENTAL, SIZE, VARIANTS, random_start, standing
from clnb.book.papers.published import PAPERS, Cell, paper
from clnb.experiment.identity import key_on_any_data, run_key, superseded
from clnb.experiment.records import Record
from clnb.learners import methods
from clnb.report.drawing import COLOURS
from clnb.report.figures import plain
from clnb.report.grid import Grid
from clnb.report.loading import select
from clnb.report.runs import Runs, pretrained_base, sections
from clnb.report.scores import difference, margin_of, plus_minus, summary
from clnb.report.tables import REVISITS, cost

METHODS_PAGE = "../book/reference/methods.html#"
USUAL = {"epochs": 1, "backbone": "mlp"}
QUESTIONS = {
    "task": "with the task given",
    "class": "among all classes",
    "domain": "with the same outputs for every task",
}


def with_variant(name: str, settings: Mapping[str, Any]) -> str:
    """A method's name, and whether these settings adapt its pretrained network."""
    return name + ", adapted" * bool(settings.get("adapt"))


@dataclass(frozen=True)
class Entry:
    """A method's runs on a board."""

    runs: Runs
    mean: float
    margin: float | None
    """Half of its 95% interval."""
    published: float | None

    @property
    def name(self) -> str:
        """As a person would say it."""
        name = names.METHODS.get(self.runs.method, [self.runs.method])[0]
        return with_variant(name, self.runs.first["settings"])


@dataclass(frozen=True)
class Board:
    """Methods that can be compared, the most accurate first."""

    benchmark: str
    scenario: str
    score: str
    entries: list[Entry]

    @property
    def first(self) -> Record:
        """A record that stands for what all share."""
        return self.entries[0].runs.first

    @property
    def records(self) -> list[Record]:
        """Every entry's records."""
        return [record for entry in self.entries for record in entry.runs.records]

    @property
    def title(self) -> str:
        """The benchmark, and the question that its methods answer."""
        name = names.BENCHMARKS.get(self.benchmark, self.benchmark)
        size = self.first["settings"].get("image_size")
        base = f", pretrained{f' at {size} pixels' * bool(size)}" * bool(
            pretrained_base(self.first)
        )
        return f"{name}{base}, {QUESTIONS[self.scenario]}"

    @property
    def scale(self) -> str:
        """What all its runs share."""
        settings = USUAL | self.first["settings"]
        backbone = settings["backbone"]
        share = settings["fraction"]
        parts = [f"{len(self.first['matrix'])} tasks"]
        parts += ["all the data" if share == 1 else f"{100 * share:g}% of the data"]
        if not pretrained_base(self.first):
            parts += [
                "one pass" if settings["epochs"] == 1 else f"{settings['epochs']} epochs a task"
            ]
        return f"{', '.join(parts)}, on {names.BACKBONES.get(backbone, backbone)}"

    def sentence(self) -> str:
        """Who leads, by how much, and whether the seeds can tell. The references do not compete."""
        racing = [entry for entry in self.entries if entry.runs.method not in names.REFERENCES]
        first, *rest = racing or self.entries
        if not rest:
            return f"**{first.name} scores {first.mean:.1f}%** {QUESTIONS[self.scenario]}."
        gap = difference(first.runs, rest[0].runs, self.score)
        if gap is None or gap.margin is None:
            trust = "One shared seed cannot say whether that lead would last."
        else:
            clear = (
                "the lead is clear" if gap.clear and gap.mean > 0 else "that is too close to call"
            )
            trust = f"On {len(gap.seeds)} paired seeds, {clear}."
        return (
            f"**{first.name} leads with {first.mean:.1f}%** {QUESTIONS[self.scenario]}, "
            f"{first.mean - rest[0].mean:.1f} points above {rest[0].name}. {trust}"
        )

    def figure(self) -> Figure:
        """The ranking, with intervals and the papers' figures."""
        height = 0.95 + 0.21 * len(self.entries)
        figure, ax = plt.subplots(figsize=(5.4, height), layout="constrained")
        for place, entry in enumerate(self.entries):
            colour = COLOURS[7 if entry.runs.method in names.REFERENCES else 0]
            ax.errorbar(entry.mean, place, xerr=entry.margin, fmt="o", color=colour, capsize=2)
            ax.plot(entry.published or float("nan"), place, "x", color=COLOURS[1])
        counts = [len(entry.runs.seeds) for entry in self.entries]
        fewest, most = min(counts), max(counts)
        seeds = f"{fewest} to " * (fewest < most) + f"{most} seeds, 95% interval"
        label, line = ("one seed", "") if most == 1 else (seeds, "-")
        keys = [plt.Line2D([], [], marker="o", ls=line, color=COLOURS[0], label=f"ours: {label}")]
        if any(entry.published for entry in self.entries):
            keys.append(plt.Line2D([], [], marker="x", ls="", color=COLOURS[1], label="published"))
        figure.legend(handles=keys, loc="outside upper center", ncols=2)
        labels = [f"{plain(e.name)}  {e.mean:.1f}" for e in self.entries]
        ax.set_yticks(range(len(labels)), labels)
        ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=f"accuracy (%) {QUESTIONS[self.scenario]}")
        ax.grid(axis="y", color="0.92")
        return figure

    def alt(self) -> str:
        """The figure in words."""
        ranking = ", ".join(f"{entry.name} {entry.mean:.1f}" for entry in self.entries)
        return f"{self.title}, ranked: {ranking}."

    def grid(self) -> Grid:
        """The main table."""
        entries = self.entries
        columns = {
            "Method": [e.name + " †" * bool(e.runs.first.get("revisits")) for e in entries],
            "Accuracy": [plus_minus(summary(e.runs, self.score)) for e in entries],
            "Published": [f"{e.published:.2f}" if e.published else "" for e in entries],
            "Seeds": [str(len(e.runs.seeds)) for e in entries],
            "Bytes": [cost(e.runs, "stored_bytes") for e in entries],
            "What it does": [names.METHODS.get(e.runs.method, ("", ""))[1] for e in entries],
        }
        links = {
            name: METHODS_PAGE + entry.runs.method.replace("_", "-")
            for name, entry in zip(columns["Method"], entries, strict=True)
            if entry.runs.method in methods()
        }
        columns = {heading: cells for heading, cells in columns.items() if any(cells)}
        notes = [
            "Accuracy is the mean over all tasks after the last, in percent; ± is the standard "
            "deviation over seeds. Bytes are all that is kept. "
            f"Hardware: {Runs(self.records).hardware}."
        ]
        if "Published" in columns and self.first["scale"] != "paper":
            notes.append("The published figures are from the paper's own, larger runs.")
        if pretrained_base(self.first):
            notes.append("Bytes leave out the frozen network.")
        if any(random_start(e.runs.first["settings"]) for e in entries if e.name == "CCLL"):
            notes.append("CCLL's modules start at random here, which can cost it a few points.")
        notes += [REVISITS] * any("†" in name for name in columns["Method"])
        rows, commands = (
            list(zip(*columns.values(), strict=True)),
            [e.runs.command for e in entries],
        )
        title = f"{self.title}: {self.scale}"
        return Grid(title, list(columns), rows, notes, commands, links=links, main=True)


def boards(benchmark: str, records: Sequence[Record]) -> list[Board]:
    """A benchmark's rankings at every size, the fullest of the largest first."""
    own = [r for r in select(records, benchmark=benchmark) if r["scale"] != "tuning"]
    shown, published = _shown_elsewhere(benchmark, own)
    groups: dict[Any, dict[Any, list[Runs]]] = defaultdict(lambda: defaultdict(list))
    for section in sections([record for record in own if not superseded(record)]):
        for runs in section.rows:
            if run_key(runs.first) in shown or not _is_variant(runs):
                row = runs.method, runs.first["settings"].get("adapt"), runs.first.get("code")
                groups[_size(runs.first)][row].append(runs)
    found = []
    for (scenario, *_), rows in groups.items():
        chosen = [
            min(options, key=lambda runs: _distance(runs, shown)) for options in rows.values()
        ]
        score = "task_unknown" if scenario == "class" else "acc"
        entries = [entry for runs in chosen if (entry := _entry(runs, score, published))]
        found.append(Board(benchmark, scenario, score, sorted(entries, key=lambda e: -e.mean)))
    return sorted((board for board in found if board.entries), key=_importance)


def leading(benchmark: str, records: Sequence[Record]) -> list[Board]:
    """For each scenario, and apart for a pretrained network, the first board that has a contest."""
    firsts: dict[Any, Board] = {}
    for board in boards(benchmark, records):
        if len(board.entries) > 1:
            firsts.setdefault(board.title, board)
    return list(firsts.values())


def _size(record: Record) -> tuple[Any, ...]:
    settings = record["settings"]
    shared = [settings.get(name) for name in ("tasks", "fraction", "backbone", "image_size")]
    if pretrained_base(record):  # a closed form has no epochs, and each can answer among all
        return (
            "class" if "task_unknown" in record["also"] else "task",
            record["fingerprint"],
            *shared,
        )
    return settings["scenario"], record["fingerprint"], *shared, settings.get("epochs")


def _is_variant(runs: Runs) -> bool:
    other = {*VARIANTS, "blur", "boundaries", "fixed_memory", "block_relu"} - {"scenario"}
    return bool(other & runs.changed.keys()) or runs.changed.get("strength") == 0


def _distance(runs: Runs, shown: dict[str, int]) -> tuple[int, ...]:
    retuned = len(runs.changed.keys() - {*SIZE, *INCIDENTAL})
    return shown.get(run_key(runs.first), 9), retuned, -len(runs.seeds)


def _shown_elsewhere(
    benchmark: str, records: list[Record]
) -> tuple[dict[str, int], dict[Any, Cell]]:
    """The runs that other pages show, each with its claim to stand, and the papers' main rows."""
    planned = rivals.latest(rivals.entries("ccll_rivals", benchmark, records, tuning=False))
    shown, published = {run_key(entry.record): 1 for entry in planned if entry.record}, {}
    checked = others.keys_of("three_scenarios")  # its ER has a memory of its own size
    shown |= {run_key(record): 1 for record in records if key_on_any_data(record) in checked}
    tables = [table for name in PAPERS for table in paper(name).tables.values() if table.main]
    for cell in (c for t in tables for p in t.parts if p.benchmark == benchmark for c in p.cells):
        if cell.settings.keys() <= {"backbone"}:
            for match in standing(cell, records):
                shown[key := run_key(match.runs.first)] = 0
                if match.size.keys() <= {"epochs"} and "acc" in cell.paper:
                    published[key] = cell
    return shown, published


def _entry(runs: Runs, score: str, published: dict[Any, Cell]) -> Entry | None:
    if not (found := summary(runs, score)):
        return None
    count, cell = len(runs.seeds), published.get(run_key(runs.first))
    margin = None if found[1] is None else margin_of(found[1], count)
    return Entry(runs, found[0], margin, cell.paper["acc"][0] if cell else None)


def _importance(board: Board) -> tuple[Any, ...]:
    settings = board.first["settings"]
    work = len(board.first["matrix"]) * settings["fraction"]
    reduced, pretrained = board.first["scale"] != "paper", bool(pretrained_base(board.first))
    return pretrained, len(board.entries) < 2, reduced, -work, -len(board.entries)
