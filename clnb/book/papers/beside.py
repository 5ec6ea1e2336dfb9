"""A paper's tables with our results beside them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from clnb.book import names
from clnb.book.papers.matching import Match, closest, closest_alike, closest_timed, standing
from clnb.book.papers.published import Cell, PaperTable, Part, as_authors_ran, paper
from clnb.experiment.records import Record
from clnb.report.grid import Grid
from clnb.report.runs import Runs, assignment, on_shared_seeds
from clnb.report.scores import COSTS, plus_minus, summary
from clnb.report.tables import REVISITS, cost, marked, seeds_named

NOT_RUN = "not run"
AUTHORS = "As its authors ran it"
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

    def grid(part: Part, found: list[Match | None], faults: bool) -> Grid:
        known = records if name == "ctn" else []  # CCLL's authors left no code to differ from
        authors = [_as_authors_ran(*row, known) for row in zip(part.cells, found, strict=True)]
        return _grid(theirs, part, found, faults, authors)

    grids = []
    for part in parts:
        found = _runs_for(theirs, part.cells, records)
        whole = [match if match and not match.size else None for match in found]
        mixed = apart and any(whole) and whole != found and "train_seconds" not in theirs.scores
        # A fault of the whole table is told once, under its first part.
        grids.append(grid(part, whole if mixed else found, faults=part is parts[0]))
        if mixed:
            smaller = grid(part, _reduced(part.cells, records), faults=False)
            grids.append(replace(smaller, title=f"{smaller.title}, in smaller runs"))
    return grids


def on_both_splits(records: Sequence[Record]) -> Grid:
    """Rows of CTN's Tables 1 and 2 under its authors' conditions, on our tasks and on theirs."""
    splits = {"On our tasks": None, "On their tasks": "ctn"}
    parts = [part for key in ("table1", "table2") for part in paper("ctn").table(key).parts]
    cells = [c for part in parts for c in part.cells if c.benchmark == "split_cifar100" and c.paper]
    rows, shown = [], []
    for cell in map(as_authors_ran, cells):
        asked = [
            replace(cell, settings=cell.settings | {"class_order": o}) for o in splits.values()
        ]
        both = [match for one in asked if (match := closest(one, records)) and match.exact]
        if len(both) == len(splits):
            size = (assignment(*i) for i in cell.settings.items() if i[0] in ("fraction", "memory"))
            label = " ".join([cell.label, *size])
            scores = (f"{our_score(m, 'acc')} ({seeds_named(m.runs.seeds)})" for m in both)
            rows.append([label, _theirs(cell, "acc", 2), *scores])
            shown += [match.runs for match in both]
    hardware = Runs([record for runs in shown for record in runs.records]).hardware
    notes = [f"Measured on {hardware}." if shown else "Not run: clnb reproduce cpu"]
    title, header = "Split CIFAR-100 as CTN's authors ran it", ["Method", "Paper's ACC", *splits]
    return Grid(title, header, rows, notes, [runs.command for runs in shown])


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


def _grid(
    table: PaperTable,
    part: Part,
    found: list[Match | None],
    faults: bool,
    authors: list[Match | None],
) -> Grid:
    cells, rows = part.cells, [match.runs if match else None for match in found]
    columns = {"Method": [marked(cell.label, runs) for cell, runs in zip(cells, rows, strict=True)]}
    for score in table.scores:
        theirs = [_theirs(cell, score, table.digits) for cell in cells]
        ours = [our_score(match, score) for match in found]
        if score == table.scores[0]:
            theirs = [t if c.paper else table.blank for t, c in zip(theirs, cells, strict=True)]
            ours = [text if match else NOT_RUN for text, match in zip(ours, found, strict=True)]
        columns |= {f"Paper's {NAMES[score]}": theirs, f"Our {NAMES[score]}": ours}
        if score == "acc":
            columns |= _on_shared_seeds(rows) | {AUTHORS: [our_score(m, score) for m in authors]}
    notes = [f"{cell.label}: {cell.fault}" for cell in cells if cell.fault]
    ran = [(cell, match) for cell, match in zip(cells, found, strict=True) if match]
    notes += [f"{c.label}: {c.if_reduced}" for c, match in ran if match.size and c.if_reduced]
    if tuned := [cell.label for cell, match in ran if names.is_tuned(match.runs.first)]:
        notes.append(f"We tuned {', '.join(tuned)} on held-out data, and no other row.")
    if again := [(cell, match) for cell, match in zip(cells, authors, strict=True) if match]:
        listed = ", ".join(f"{c.label} ({seeds_named(match.runs.seeds)})" for c, match in again)
        how = "with their network, their classes and their code's quirks, and without our tuning"
        notes.append(f"{AUTHORS}: our ACC {how}, for {listed}.")
    notes += [*_far_off(cells, found), *(table.faults if faults else [])]
    if any("†" in name for name in columns["Method"]):
        notes.append(REVISITS)
    shared = "".join(f", {assignment(*item)}" for item in part.settings.items())
    grid = with_runs(f"{table.title}: {part.benchmark}{shared}", columns, found, notes, table.plan)
    return replace(grid, commands=[*grid.commands, *(match.runs.command for _, match in again)])


def _on_shared_seeds(rows: list[Runs | None]) -> dict[str, list[str]]:
    """A column in which the rows can be compared, if their seeds differ."""
    ran = [row for row in rows if row]
    cut = on_shared_seeds(ran)
    if cut == ran:
        return {}
    scores = (plus_minus(summary(row, "acc")) for row in cut)
    return {f"Ours on {seeds_named(cut[0].seeds)}": [next(scores) if row else "" for row in rows]}


def _as_authors_ran(cell: Cell, ours: Match | None, records: Sequence[Record]) -> Match | None:
    """The same row at the same size under the authors' conditions, if those differ."""
    theirs = as_authors_ran(cell)
    found = standing(theirs, records) if theirs != cell and ours else []
    return next((match for match in found if ours and match.differences == ours.size), None)


def with_runs(
    title: str,
    columns: dict[str, list[str]],
    found: list[Match | None],
    notes: list[str],
    plan: str,
) -> Grid:
    """Finish a grid with what each row was run on, and the commands for the rest."""
    heading, labels = next(iter(columns.items()))
    alike, shown = defaultdict(list), []
    for label, match in zip(labels, found, strict=True):
        shown.append(f"{label} (reduced)" if match and match.size else label)
        if match:
            alike[f"{match}; {match.runs.hardware}"].append(label)
    notes = [*(f"Ours for {', '.join(own)}: {how}." for how, own in alike.items()), *notes]
    commands = [match.runs.command for match in found if match]
    if not all(match and match.exact for match in found):
        notes.append(f"To run it all at the paper's scale: clnb reproduce {plan}")
    return Grid.of(title, columns | {heading: shown}, notes=notes, commands=commands)


def _far_off(cells: list[Cell], found: list[Match | None]) -> list[str]:
    gaps = [
        (cell, ours[0] - cell.paper["acc"][0])
        for cell, match in zip(cells, found, strict=True)
        if match and match.exact and "acc" in cell.paper and (ours := summary(match.runs, "acc"))
    ]
    far = [(cell, gap) for cell, gap in gaps if abs(gap) > TOLERANCE]
    if not far:
        return []
    listed = ", ".join(f"{cell.label} {gap:+.1f}" for cell, gap in far)
    heading = f"Our ACC is over {TOLERANCE:g} points from the paper's for: {listed}."
    reasons = defaultdict(list)
    for cell, _ in far:
        reasons[cell.why].append(cell.label)
    return [heading, *(f"{', '.join(labels)}: {why}" for why, labels in reasons.items() if why)]
