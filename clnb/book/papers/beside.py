"""A paper's tables with our results beside them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from clnb.book.papers.matching import Match, closest, closest_alike, closest_timed
from clnb.book.papers.published import Cell, PaperTable, Part, paper
from clnb.experiment.records import Record
from clnb.report.grid import Grid
from clnb.report.runs import assignment
from clnb.report.scores import COSTS, plus_minus, summary
from clnb.report.tables import REVISITS, cost

NOT_RUN = "not run"
TOLERANCE = 2.0
"""Points by which a result may miss a paper's figure and still count as reproducing it."""
NAMES = {
    "acc": "ACC",
    "fm": "FM",
    "la": "LA",
    "task_unknown": "ACC, task unknown",
    "top5": "top-5",
    "top5_task_unknown": "top-5, task unknown",
    "train_seconds": "seconds",
    "train_flops": "FLOPs",
}


def beside(
    name: str,
    table: str,
    records: Sequence[Record],
    benchmark: str | None = None,
    apart: bool = False,
) -> list[Grid]:
    """A table of the `ctn` or `ccll` paper with our closest runs, as one grid a benchmark.

    With `apart`, smaller runs go to a grid of their own where some rows have the paper's scale.
    """
    theirs = paper(name).table(table)
    parts = [part for part in theirs.parts if benchmark in (None, part.benchmark)]
    # A fault of the whole table is told once, under its first part.
    grids = []
    for part in parts:
        found = _runs_for(theirs, part.cells, records)
        whole = [match if match and not match.size else None for match in found]
        mixed = apart and any(whole) and whole != found and "train_seconds" not in theirs.scores
        grids.append(_grid(theirs, part, whole if mixed else found, faults=part is parts[0]))
        if mixed:
            smaller = _grid(theirs, part, _reduced(part.cells, records), faults=False)
            grids.append(replace(smaller, title=f"{smaller.title}, in smaller runs"))
    return grids


def _reduced(cells: list[Cell], records: Sequence[Record]) -> list[Match | None]:
    return closest_alike(cells, [record for record in records if record["scale"] != "paper"])


def _theirs(cell: Cell, score: str, digits: int) -> str:
    return " ± ".join(f"{number:.{digits}f}" for number in cell.paper.get(score, []))


def our_score(match: Match | None, score: str) -> str:
    """A score of ours as text, which is empty if there is none."""
    if match and score in COSTS:
        return cost(match.runs, score)
    found = match and summary(match.runs, score)
    return plus_minus(found) if found else ""


def _runs_for(
    table: PaperTable, cells: list[Cell], records: Sequence[Record]
) -> list[Match | None]:
    if "train_seconds" in table.scores:
        return closest_timed(cells, records)
    return closest_alike(cells, records) if table.alike else [closest(c, records) for c in cells]


def _grid(table: PaperTable, part: Part, found: list[Match | None], faults: bool) -> Grid:
    cells = part.cells
    marks = [" †" * bool(match and match.runs.first.get("revisits")) for match in found]
    columns = {"Method": [cell.label + mark for cell, mark in zip(cells, marks, strict=True)]}
    for score in table.scores:
        theirs = [_theirs(cell, score, table.digits) for cell in cells]
        ours = [our_score(match, score) for match in found]
        if score == table.scores[0]:
            theirs = [t if c.paper else table.blank for t, c in zip(theirs, cells, strict=True)]
            ours = [text if match else NOT_RUN for text, match in zip(ours, found, strict=True)]
        both = {f"Paper's {NAMES[score]}": theirs, f"Our {NAMES[score]}": ours}
        columns |= {heading: texts for heading, texts in both.items() if any(texts)}
    notes = [f"{cell.label}: {cell.fault}" for cell in cells if cell.fault]
    reduced = [cell for cell, match in zip(cells, found, strict=True) if match and match.size]
    notes += [f"{cell.label}: {cell.if_reduced}" for cell in reduced if cell.if_reduced]
    notes += [*_far_off(cells, found), *(table.faults if faults else []), *[REVISITS] * any(marks)]
    shared = "".join(f", {assignment(*item)}" for item in part.settings.items())
    return with_runs(f"{table.title}: {part.benchmark}{shared}", columns, found, notes, table.plan)


def with_runs(
    title: str,
    columns: dict[str, list[str]],
    found: list[Match | None],
    notes: list[str],
    plan: str,
) -> Grid:
    """Finish a grid with what each row was run on, and the commands for the rest."""
    ran = [match for match in found if match]
    heading, labels = next(iter(columns.items()))
    alike, marked = defaultdict(list), []
    for label, match in zip(labels, found, strict=True):
        marked.append(label + " (reduced)" * bool(match and match.size))
        if match:
            alike[f"{match}; {match.runs.hardware}"].append(label)
    columns = columns | {heading: marked}
    notes = [*(f"Ours for {', '.join(names)}: {how}." for how, names in alike.items()), *notes]
    commands = [match.runs.command for match in ran]
    if not all(match and match.exact for match in found):
        notes = [*notes, f"To run it all at the paper's scale: clnb reproduce {plan}"]
    return Grid(title, list(columns), list(zip(*columns.values(), strict=True)), notes, commands)


def _far_off(cells: list[Cell], found: list[Match | None]) -> list[str]:
    gaps = [
        (cell, ours[0] - cell.paper["acc"][0])
        for cell, match in zip(cells, found, strict=True)
        if match and match.exact and "acc" in cell.paper and (ours := summary(match.runs, "acc"))
    ]
    far = [(cell, gap) for cell, gap in gaps if abs(gap) > TOLERANCE]
    listed = ", ".join(f"{cell.label} {gap:+.1f}" for cell, gap in far)
    heading = [f"Our ACC is over {TOLERANCE:g} points from the paper's for: {listed}."] * bool(far)
    reasons = defaultdict(list)
    for cell, _ in far:
        reasons[cell.why].append(cell.label)
    return [*heading, *(f"{', '.join(labels)}: {why}" for why, labels in reasons.items() if why)]
