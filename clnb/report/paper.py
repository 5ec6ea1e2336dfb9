"""The table that a paper prints: methods by benchmarks and memory sizes."""

from collections import Counter
from dataclasses import replace

from clnb.errors import InputError
from clnb.report.grid import Grid
from clnb.report.loading import Records, as_records
from clnb.report.runs import Runs, Section, asked, on_shared_seeds, sections
from clnb.report.scores import difference, plus_minus, summary
from clnb.report.tables import REVISITS, marked, seeds_named

BOLD = "Bold is ahead of every continual method on paired seeds, with 95% confidence in all."


def paper_table(records: Records) -> Grid:
    """A row for each method, and a column for each benchmark and memory size. See `to_latex`.

    A column's figures are on the seeds that all its rows have. Its best is in bold only if it is
    clearly ahead of every other. Runs on tuning data are left out.
    """
    found = sections([record for record in as_records(records) if record["scale"] != "tuning"])
    if not found:
        raise InputError("There are no records of test runs to put in a table.")
    benchmarks = Counter(section.rows[0].first["benchmark"] for section in found)
    columns: list[tuple[str, str, dict[str, Runs]]] = []
    notes: list[str] = []
    for section in found:
        benchmark = section.rows[0].first["benchmark"]
        over = benchmark if benchmarks[benchmark] == 1 else f"{benchmark} ({len(notes) + 1})"
        own = [(over, memory, _by_name(rows)) for memory, rows in _by_memory(section).items()]
        used = {memory: _seeds(rows) for _, memory, rows in own}
        seeds = ", ".join(f"{which} at {memory}" for memory, which in used.items())
        if len(set(used.values())) == 1:
            seeds = used.popitem()[1]
        rest = section.title.removeprefix(f"{benchmark}, ")
        notes.append(f"{over}: {rest}; {asked(section.rows[0])}; {seeds}.")
        columns += own
    names = list(dict.fromkeys(name for *_, rows in columns for name in rows))
    cells = [
        [name, *(plus_minus(summary(r[name], "score")) if name in r else "" for *_, r in columns)]
        for name in names
    ]
    bold = [
        (names.index(best), place)
        for place, (*_, rows) in enumerate(columns, 1)
        if (best := _clear_best(rows))
    ]
    if any("†" in name for name in names):
        notes.append(REVISITS)
    return Grid(
        "Final accuracy in percent, as the mean ± the standard deviation over seeds",
        ["Method", *(memory for _, memory, _ in columns)],
        cells,
        [BOLD, *notes],
        over=["", *(over for over, *_ in columns)],
        bold=bold,
    )


def _by_memory(section: Section) -> dict[str, list[Runs]]:
    """The rows under each size of memory. A method that stores nothing stands under all."""

    def size(row: Runs) -> tuple[int, str]:
        settings = row.first["settings"]
        return settings.get("memory", 0), "slots" if settings.get("fixed_memory") else "a task"

    sizes = sorted({size(row) for row in section.rows if size(row)[0]})
    return {
        f"{slots:,} {unit}": [r for r in section.rows if size(r) == (slots, unit) or not size(r)[0]]
        for slots, unit in sizes
    } or {"": section.rows}


def _by_name(rows: list[Runs]) -> dict[str, Runs]:
    """A column's rows on shared seeds. Settings show only where they tell a method's runs apart."""
    named = {}
    for row in on_shared_seeds(rows):
        twins = [other.changed for other in rows if other.method == row.method]
        own = {n: v for n, v in row.changed.items() if any(t.get(n) != v for t in twins)}
        named[marked(replace(row, changed=own).label, row)] = row
    return named


def _seeds(rows: dict[str, Runs]) -> str:
    return " or ".join(dict.fromkeys(seeds_named(row.seeds) for row in rows.values()))


def _clear_best(rows: dict[str, Runs]) -> str | None:
    """Training on all tasks at once is a reference, and does not compete."""
    racing = {name: row for name, row in rows.items() if row.first["la"] is not None}
    for name, row in racing.items() if len(racing) > 1 else ():
        confidence = 1 - 0.05 / (len(racing) - 1)
        gaps = [difference(row, r, "score", confidence) for r in racing.values() if r is not row]
        if all(gap and gap.clear and gap.mean > 0 for gap in gaps):
            return name
    return None
