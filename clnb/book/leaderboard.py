"""Rankings: a row for each method, among runs of one benchmark, scenario and size.

Which of a method's runs stand for it never depends on a score: the rule is that of the papers'
tables. Methods are ranked on the seeds that all of them have.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from clnb.book import names, rivals
from clnb.book.papers.matching import INCIDENTAL, VARIANTS, Match, distance, standing
from clnb.book.papers.noise import ENOUGH_SEEDS, gap
from clnb.book.papers.published import PAPERS, paper
from clnb.experiment.identity import run_key, superseded
from clnb.experiment.records import Record
from clnb.learners import methods
from clnb.report.drawing import COLOURS
from clnb.report.figures import plain
from clnb.report.grid import Grid
from clnb.report.loading import select
from clnb.report.runs import Runs, on_shared_seeds, pretrained_base, sections
from clnb.report.scores import margin_of, plus_minus, summary
from clnb.report.tables import REVISITS, cost, marked, seeds_named

METHODS_PAGE = "../book/reference/methods.html#"
MEMORY = {"memory", "fixed_memory"}
USUAL = {"epochs": 1, "backbone": "mlp"}
QUESTIONS = {
    "task": "with the task given",
    "class": "among all classes",
    "domain": "with the same outputs for every task",
}


def with_variant(name: str, settings: Mapping[str, Any]) -> str:
    """A method's name, and whether these settings adapt its pretrained network."""
    return f"{name}, adapted" if settings.get("adapt") else name


@dataclass(frozen=True)
class Entry:
    """A method's runs on a board."""

    name: str
    runs: Runs
    shared: Runs
    """Those of the seeds that the whole board has."""
    mean: float
    """Over `shared`."""
    published: float | None


@dataclass(frozen=True)
class Board:
    """Methods that can be compared, the most accurate first."""

    benchmark: str
    scenario: str
    entries: list[Entry]
    known: Sequence[Record] = field(repr=False, compare=False)
    """All the records, which may lend their spread to a lead on one seed."""

    def ranking(self, entries: Sequence[Entry]) -> "Board":
        """A board of these entries, by their means on the seeds that they share."""
        board = replace(self, entries=[])
        for entry, runs in zip(entries, on_shared_seeds([e.runs for e in entries]), strict=True):
            if found := summary(runs, board.score):
                board.entries.append(replace(entry, shared=runs, mean=found[0]))
        board.entries.sort(key=lambda entry: -entry.mean)
        return board

    @property
    def score(self) -> str:
        """The score that it ranks by."""
        return "task_unknown" if self.scenario == "class" else "acc"

    @property
    def seeds(self) -> str:
        """The seeds that it ranks on."""
        shared = {tuple(entry.shared.seeds) for entry in self.entries}
        return seeds_named(list(shared.pop())) if len(shared) == 1 else "each method's own seeds"

    @property
    def first(self) -> Record:
        """A record that stands for what all share."""
        return self.entries[0].runs.first

    @property
    def records(self) -> list[Record]:
        """Every entry's records."""
        return [record for entry in self.entries for record in entry.runs.records]

    @property
    def methods(self) -> set[str]:
        """Those that it ranks."""
        return {entry.runs.method for entry in self.entries}

    @property
    def data(self) -> float:
        """How much of the benchmark its runs saw, in whole tasks."""
        return len(self.first["matrix"]) * self.first["settings"]["fraction"]

    @property
    def title(self) -> str:
        """The benchmark, and the question that its methods answer."""
        name, size = names.benchmark(self.benchmark), self.first["settings"].get("image_size")
        base = ""
        if pretrained_base(self.first):
            base = f", pretrained at {size} pixels" if size else ", pretrained"
        return f"{name}{base}, {QUESTIONS[self.scenario]}"

    @property
    def network(self) -> str:
        """Its runs' backbone, in words."""
        backbone = (USUAL | self.first["settings"])["backbone"]
        return names.BACKBONES.get(backbone, backbone)

    @property
    def scale(self) -> str:
        """What all its runs share."""
        settings = USUAL | self.first["settings"]
        share = settings["fraction"]
        parts = [f"{len(self.first['matrix'])} tasks"]
        parts += ["all the data" if share == 1 else f"{100 * share:g}% of the data"]
        if not pretrained_base(self.first):
            parts += [
                "one pass" if settings["epochs"] == 1 else f"{settings['epochs']} epochs a task"
            ]
        return f"{', '.join(parts)}, on {self.network}"

    def sentence(self) -> str:
        """Who leads, by how much, and whether the seeds can tell. The references do not compete."""
        racing = [entry for entry in self.entries if entry.runs.method not in names.REFERENCES]
        first, *rest = racing or self.entries
        said = f"{first.mean:.1f}%** {QUESTIONS[self.scenario]}"
        if not (rest and (lead := gap(first.runs, rest[0].runs, self.score, self.known))):
            return f"**{first.name} scores {said}."
        trust = f"Its lead over {rest[0].name} is {'clear' if lead.clear else lead.call}"
        if lead.mean < 0:
            trust = f"On all the seeds that it shares with {rest[0].name}, it is {lead.call}"
        return (
            f"**{first.name} comes first with {said}, on {self.seeds}. "
            f"{trust}: {lead.mean:.1f} points ({lead.basis})."
        )

    def figure(self) -> Figure:
        """The ranking, with intervals and the papers' figures."""
        height = 0.95 + 0.21 * len(self.entries)
        figure, ax = plt.subplots(figsize=(5.4, height), layout="constrained")
        keys = {self.seeds: ("o", "", 0)}
        for place, entry in enumerate(self.entries):
            colour = COLOURS[7 if entry.runs.method in names.REFERENCES else 0]
            ax.plot(entry.mean, place, "o", color=colour)
            mean, spread = summary(entry.runs, self.score) or (0, None)
            if spread is not None and len(entry.runs.seeds) >= ENOUGH_SEEDS:
                margin = margin_of(spread, len(entry.runs.seeds))
                ax.errorbar(mean, place, xerr=margin, fmt="|", color=colour, capsize=2)
                keys["95% interval, all its seeds"] = ("|", "-", 0)
            if entry.published:
                ax.plot(entry.published, place, "x", color=COLOURS[1])
                keys["published"] = ("x", "", 1)
        handles = [
            plt.Line2D([], [], marker=m, ls=s, color=COLOURS[c]) for m, s, c in keys.values()
        ]
        figure.legend(handles, list(keys), loc="outside upper center", ncols=3, columnspacing=1)
        labels = [f"{plain(e.name)}  {e.mean:.1f}" for e in self.entries]
        ax.set_yticks(range(len(labels)), labels)
        ax.set(ylim=(len(labels) - 0.4, -0.6), xlabel=f"accuracy (%) {QUESTIONS[self.scenario]}")
        ax.grid(axis="y", color="0.92")
        return figure

    def alt(self) -> str:
        """The figure in words."""
        ranking = ", ".join(f"{entry.name} {entry.mean:.1f}" for entry in self.entries)
        return f"{self.title}, ranked on {self.seeds}: {ranking}."

    def grid(self) -> Grid:
        """The main table."""
        entries = self.entries
        columns = {
            "Method": [marked(e.name, e.runs) for e in entries],
            f"Accuracy, {self.seeds}": [plus_minus(summary(e.shared, self.score)) for e in entries],
            "On all its seeds": [self._on_all_seeds(e) for e in entries],
            "Published": [f"{e.published:.2f}" if e.published else "" for e in entries],
            "Tuned by us": ["yes" if names.is_tuned(e.runs.first) else "no" for e in entries],
            "Bytes": [cost(e.runs, "stored_bytes") for e in entries],
            "What it does": [names.METHODS.get(e.runs.method, ("", ""))[1] for e in entries],
        }
        links = {
            name: METHODS_PAGE + entry.runs.method.replace("_", "-")
            for name, entry in zip(columns["Method"], entries, strict=True)
            if entry.runs.method in methods()
        }
        notes = [
            "Accuracy is in percent, after the last task; ± is the standard "
            "deviation over seeds. Bytes are all that is kept. "
            f"Hardware: {Runs(self.records).hardware}."
        ]
        if any(columns["Published"]) and self.first["scale"] != "paper":
            notes.append("The published figures are from the paper's own, larger runs.")
        if pretrained_base(self.first):
            notes.append("Bytes leave out the frozen network.")
        if any("†" in name for name in columns["Method"]):
            notes.append(REVISITS)
        title, commands = f"{self.title}: {self.scale}", [e.runs.command for e in entries]
        return Grid.of(title, columns, notes=notes, commands=commands, links=links, main=True)

    def _on_all_seeds(self, entry: Entry) -> str:
        whole = f"{plus_minus(summary(entry.runs, self.score))} ({len(entry.runs.seeds)})"
        return "" if entry.runs == entry.shared else whole


def boards(benchmark: str, records: Sequence[Record]) -> list[Board]:
    """A benchmark's rankings at every size, the fullest of the largest first."""
    own = [r for r in select(records, benchmark=benchmark) if r["scale"] != "tuning"]
    replaced = rivals.replaced(rivals.entries("ccll_rivals", benchmark, own, tuning=False))
    current = [r for r in own if r["matrix"][1:] and not superseded(r) and r not in replaced]
    groups: dict[Any, dict[Any, list[Runs]]] = defaultdict(lambda: defaultdict(list))
    for runs in (row for section in sections(current) for row in section.rows):
        ablated = runs.changed.keys() & {*VARIANTS} - MEMORY - {"scenario"}
        if not ablated and runs.changed.get("strength") != 0:
            row = runs.method, runs.first["settings"].get("adapt"), runs.first.get("code")
            groups[_size(runs.first)][row].append(runs)
    published, found = _published(benchmark, own), []
    for (scenario, *size), rows in groups.items():
        if scenario == "task":  # a method that answers among all classes can be told the task too
            rows = groups.get(("class", *size), {}) | rows
        chosen = [min(options, key=_distance) for options in rows.values()]
        entries = [
            Entry(_name(r, scenario), r, r, 0, published.get(run_key(r.first))) for r in chosen
        ]
        found.append(Board(benchmark, scenario, [], records).ranking(entries))
    found = [board for board in found if board.entries]
    return sorted(found, key=lambda board: _importance(board, found))


def leading(benchmark: str, records: Sequence[Record]) -> list[Board]:
    """For each scenario, and apart for a pretrained network, the first board that has a contest."""
    firsts: dict[Any, Board] = {}
    for board in boards(benchmark, records):
        if len(board.entries) > 1:
            firsts.setdefault(board.title, board)
    return list(firsts.values())


def featured(every: Sequence[Board]) -> list[Board]:
    """Those of a benchmark's `boards` that its pages show unfolded.

    They are the first contest for each question, and any other board on as much data that brings a
    new method, or a contest at the paper's scale.
    """
    shown: dict[str, list[Board]] = defaultdict(list)
    for board in every:
        earlier, contest = shown[board.title], len(board.entries) > 1
        if not earlier:
            earlier += [board] if contest or board is every[0] else []
        elif board.data >= earlier[0].data:
            new = board.methods.difference(*(other.methods for other in earlier))
            if new or (contest and board.first["scale"] == "paper" != earlier[0].first["scale"]):
                earlier.append(board)
    return [board for own in shown.values() for board in own]


def _size(record: Record) -> tuple[Any, ...]:
    settings = record["settings"]
    shared = [settings.get(name) for name in ("tasks", "fraction", "backbone", "image_size")]
    if pretrained_base(record):  # a closed form has no epochs, and each can answer among all
        return (
            "class" if "task_unknown" in record["also"] else settings["scenario"],
            record["fingerprint"],
            *shared,
        )
    return settings["scenario"], record["fingerprint"], *shared, settings.get("epochs")


def _distance(runs: Runs) -> tuple[Any, ...]:
    changes = {name: value for name, value in runs.changed.items() if name not in INCIDENTAL}
    return bool(MEMORY & changes.keys()), distance(Match(runs, changes))


def _name(runs: Runs, scenario: str) -> str:
    """The method, and what sets it apart from the usual."""
    parts = [with_variant(names.method(runs.method), runs.first["settings"])]
    if "memory" in runs.changed:
        parts.append(f"{runs.changed['memory']:,} slots")
    if scenario == "task" and runs.first["settings"]["scenario"] == "class":
        parts.append("class-incremental")
    return f"{parts[0]} ({', '.join(parts[1:])})" if parts[1:] else parts[0]


def _published(benchmark: str, records: list[Record]) -> dict[str, float]:
    """The papers' main figures, under the keys of our runs that stand beside them."""
    tables = [table for name in PAPERS for table in paper(name).tables.values() if table.main]
    cells = [c for t in tables for p in t.parts if p.benchmark == benchmark for c in p.cells]
    return {
        run_key(match.runs.first): cell.paper["acc"][0]
        for cell in cells
        if cell.settings.keys() <= {"backbone"} and "acc" in cell.paper
        for match in standing(cell, records)
        if match.size.keys() <= {"epochs"}
    }


def _importance(board: Board, every: Sequence[Board]) -> tuple[Any, ...]:
    """The paper's scale goes first, unless as much data has a contest of over twice the methods."""
    size = len(board.entries)
    alike = (other for other in every if other.title == board.title and other.data >= board.data)
    narrow = size < 2 or any(len(other.entries) > 2 * size for other in alike)
    reduced, pretrained = board.first["scale"] != "paper", bool(pretrained_base(board.first))
    return pretrained, narrow, reduced, -board.data, -size
