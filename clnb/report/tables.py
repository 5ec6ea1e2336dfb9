"""The table of results. Only its DataFrame needs more than the core install."""

import csv
import io
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clnb.extras import require
from clnb.files import atomic, inert
from clnb.report.grid import Grid
from clnb.report.loading import Records
from clnb.report.runs import CONDITIONS, SUPERSEDED, Runs, Section, sections
from clnb.report.scores import COSTS, flop_notes, plus_minus, summary

EMPTY = "No records."
DURING = {
    "anytime_accuracy": "Anytime",
    "worst_case_accuracy": "Worst case",
    "stability_gap": "Stability gap",
    "fwt": "FWT",
}
UNTIMED = "not timed"
WHY_UNTIMED = "A run is not timed if it had to share its core with other work."
WHY_SUPERSEDED = "A superseded run is from before a correction of its method. Run it again."
REVISITS = "† goes back to its training data, which this benchmark denies the others."


def table(records: Records, costs: bool = False) -> "Table":
    """Mean and standard deviation over seeds, with a row for each method and its settings.

    Runs on different benchmarks, data or scenarios go to separate sections.

    Args:
        records: results of `clnb.run`, or records.
        costs: whether to show parameters, stored bytes, training FLOPs and training time too.
    """
    return Table(sections(records), costs)


class Table:
    """Results that print in a terminal and show in a notebook."""

    def __init__(self, found: list[Section], costs: bool = False) -> None:
        self.sections, self.costs = found, costs

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._grids())) or EMPTY

    def _repr_html_(self) -> str:
        return "\n".join(grid._repr_html_() for grid in self._grids()) or EMPTY

    def to_markdown(self) -> str:
        """The table as Markdown."""
        return "\n\n".join(grid.to_markdown() for grid in self._grids())

    def to_latex(self) -> str:
        """The table as LaTeX, which needs the booktabs package."""
        return "\n\n".join(grid.to_latex() for grid in self._grids())

    def to_dicts(self) -> list[dict[str, Any]]:
        """Each row's numbers, unrounded, with all that says which runs they are."""
        return [_numbers(row) for section in self.sections for row in section.rows]

    def to_frame(self) -> Any:
        """`to_dicts` as a pandas DataFrame."""
        return require("pandas", "notebooks").DataFrame(self.to_dicts())

    def to_csv(self, path: str | Path | None = None) -> str:
        """`to_dicts` as CSV, which is also written to `path` if one is given."""
        rows, text = self.to_dicts(), io.StringIO()
        names = list(dict.fromkeys(name for row in rows for name in row))
        lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
        csv.writer(text).writerows(map(inert, line) for line in lines)
        if path is not None:
            with atomic(path) as scratch:
                scratch.write_text(text.getvalue(), encoding="utf-8", newline="")
        return text.getvalue()

    def _grids(self) -> list[Grid]:
        return [_grid(section, self.costs) for section in self.sections]


def _heading(name: str) -> str:
    known = {"top5": "top-5 ACC", "task_unknown": "ACC, task unknown"}
    return known.get(name, f"ACC, task unknown ({name})")


def _numbers(row: Runs) -> dict[str, Any]:
    first = row.first
    found = {"benchmark": first["benchmark"], "method": row.method, "settings": row.settings}
    for name in ("acc", "fm", "la", *first["also"], "score", "forgetting", "bwt", *DURING):
        column = f"acc_{name}" if name in first["also"] else name
        found[column], found[f"{column}_std"] = summary(row, name) or (None, None)
    found |= {name: (summary(row, name) or [None])[0] for name in COSTS}
    found |= {name: first["settings"].get(name) for name in CONDITIONS}
    return found | {
        "runs": len(row.seeds),
        "seeds": " ".join(map(str, row.seeds)),
        "scale": first["scale"],
        "revisits": bool(first.get("revisits")),
        "data": first["fingerprint"],
        "hardware": row.hardware,
        "command": row.command,
    }


def seed_list(seeds: list[int]) -> str:
    """`0-4` for a run of seeds, else each of them."""
    unbroken = len(seeds) > 2 and seeds[-1] - seeds[0] == len(seeds) - 1
    return f"{seeds[0]}-{seeds[-1]}" if unbroken else ", ".join(map(str, seeds))


def seed_words(seeds: list[int]) -> str:
    """`seed_list` for a column, where a bare 0 would read as no seeds."""
    return f"seed {seeds[0]}" if len(seeds) == 1 else seed_list(seeds)


def seeds_named(seeds: list[int]) -> str:
    """`seed_list` for a sentence."""
    return f"{'seed' if len(seeds) == 1 else 'seeds'} {seed_list(seeds)}"


def marked(name: str, runs: Runs | None) -> str:
    """A row's name, with the mark that `REVISITS` explains."""
    return f"{name} †" if runs and runs.first.get("revisits") else name


def cost(row: Runs, name: str) -> str:
    """A mean cost with a metric prefix, such as `1.10M`."""
    found = summary(row, name)
    if found is None:
        return UNTIMED if name == "train_seconds" else "n/a"
    return tqdm.format_sizeof(found[0])


def _grid(section: Section, costs: bool) -> Grid:
    rows = section.rows
    columns = {"Method": [marked(row.method, row) for row in rows]}
    shared = [word for word in rows[0].settings.split() if len(rows) > 1 and "=" in word]
    shared = [word for word in shared if all(word in row.settings.split() for row in rows)]
    columns["Settings"] = [
        " ".join(w for w in row.settings.split() if w not in shared) for row in rows
    ]
    also = sorted({name for row in rows for name in row.first["also"]})
    headings = {name: name.upper() for name in ("acc", "fm", "la")} | {n: _heading(n) for n in also}
    among_all = rows[0].first["settings"].get("scenario") == "class" and "task_unknown" in also
    if among_all:
        others = {name: _heading(name) for name in also if name != "task_unknown"}
        headings = {"score": "Among all classes", "forgetting": "Forgetting"}
        headings |= {"acc": "ACC, task known"} | others
    headings |= {n: h for n, h in DURING.items() if any(n in row.first for row in rows)}
    for name, heading in headings.items():
        columns[heading] = [plus_minus(summary(row, name)) for row in rows]
    if costs:
        for name, heading in zip(COSTS, ("Weights", "Bytes", "FLOPs", "Seconds"), strict=True):
            columns[heading] = [cost(row, name) for row in rows]
    columns["Seeds"] = [seed_words(row.seeds) for row in rows]
    columns["Scale"] = [row.first["scale"] for row in rows]

    told = "not given" if rows[0].first["settings"].get("scenario") == "domain" else "known"
    note = f"ACC, FM and LA are in percent, with the task {told}."
    if among_all:
        note = "Accuracy is in percent. Forgetting is among all classes, in points."
    if any(len(row.seeds) > 1 for row in rows):
        note += " ± is the standard deviation over seeds."
    if len({row.hardware for row in rows}) == 1:
        note += f" Hardware: {rows[0].hardware}."
    else:
        columns["Hardware"] = [row.hardware for row in rows]
    notes = [f"Every row has {' '.join(shared)}.", note] if shared else [note]
    if UNTIMED in columns.get("Seconds", []):
        notes.append(WHY_UNTIMED)
    if any(row.first.get("revisits") for row in rows):
        notes.append(REVISITS)
    notes += flop_notes(record for row in rows for record in row.records) if costs else []
    if any(SUPERSEDED in row.remark for row in rows):
        notes.append(WHY_SUPERSEDED)
    if any(", benchmark, " in row.command for row in rows):
        notes.append("In the commands, benchmark stands for the Benchmark that these ran on.")
    commands = [row.command for row in rows]
    # A wrapped processor's name would make every row tall.
    return Grid.of(section.title, columns, notes=notes, commands=commands, unbroken=["Hardware"])
