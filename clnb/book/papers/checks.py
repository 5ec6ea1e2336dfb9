"""The kinds of check that decide a claim."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from clnb.book.papers.beside import NAMES, TOLERANCE
from clnb.book.papers.matching import Match, closest, closest_timed, pairs
from clnb.book.papers.published import Cell
from clnb.experiment.records import Record
from clnb.plans.grid import spell
from clnb.report.loading import select
from clnb.report.runs import Runs, assignment
from clnb.report.scores import difference, plus_minus, summary

ONE_SEED = 3.0
"""Points within which one seed cannot call a comparison. Two or more have an interval."""
ONE_TIMING = 0.1
"""The same for a time, as a share of it."""


@dataclass(frozen=True)
class Finding:
    """What one check saw."""

    slack: float
    """How far the result is on the claim's side. Below zero, the check failed."""
    evidence: str
    exact: bool = True
    """Whether it was seen at the paper's scale and settings."""
    noisy: bool = False
    """Whether the seeds leave the other answer open."""
    size: str = ""
    """How the runs were smaller than the paper's."""
    close: bool = False
    """Whether the result is within the noise of the other answer."""
    absolute: bool = False
    """Whether it is about a score itself, which a smaller run cannot judge."""
    smaller: tuple["Finding", ...] = ()
    """What the same check saw at each further size."""


Check = Callable[[Sequence[Record]], Finding | None]
"""`None` means that the records cannot say."""


def _on(check: Check, *cells: Cell) -> Check:
    """Note which of a paper's runs a check needs, for `cells_of`."""
    vars(check)["cells"] = cells
    return check


def cells_of(check: Check) -> tuple[Cell, ...]:
    """The runs that a check needs at the paper's scale. A count needs none."""
    return getattr(check, "cells", ())


def _name(cell: Cell, other: Cell) -> str:
    own = [assignment(n, v) for n, v in cell.settings.items() if other.settings.get(n) != v]
    return " ".join([cell.method, *own])


def reaches(cell: Cell, score: str = "acc") -> Check:
    """Our mean is at most `TOLERANCE` below the paper's figure."""

    def check(records: Sequence[Record]) -> Finding | None:
        match = closest(cell, records)
        if not (match and (ours := summary(match.runs, score))):
            return None
        if "tasks" in match.differences:  # fewer tasks are another problem
            return None
        slack = ours[0] - cell.paper[score][0] + TOLERANCE
        evidence = f"{cell.benchmark}: ours is {plus_minus(ours)} ({match})"
        return Finding(slack, evidence, match.exact, absolute=True)

    return _on(check, cell)


def leads(first: Cell, second: Cell, by: float = 0, score: str = "acc") -> Check:
    """On paired seeds, `first` scores more than `by` above `second`."""

    def compare(a: Match, b: Match) -> Finding | None:
        if not (lead := difference(a.runs, b.runs, score)):
            return None
        exact, size, one_seed = a.exact and b.exact, a.size_text, ONE_SEED
        if (a.differences | b.differences).get("module_init") == "random":
            size += " module_init=random"
        if score == "train_seconds":
            on_gpu = bool(a.runs.first["hardware"].get("gpu"))  # as the paper's were
            exact, size = exact and on_gpu, f"{size} {'device=cpu' * (not on_gpu)}".strip()
            one_seed = ONE_TIMING * a.runs.first[score]
        shared = {n: v for n, v in first.settings.items() if second.settings.get(n) == v}
        where = f"{first.benchmark} {spell(shared | a.differences | b.differences)}".strip()
        names = f"{_name(first, second)} minus {_name(second, first)}"
        slack = lead.mean - by
        return Finding(
            slack or -1e-9,  # a tie is not a lead
            f"{where}: {NAMES[score]} of {names} is {lead}",
            exact,
            noisy=lead.margin is None or abs(slack) <= lead.margin,
            size=size,
            close=abs(slack) <= (one_seed if lead.margin is None else lead.margin),
        )

    def check(records: Sequence[Record]) -> Finding | None:
        if score == "train_seconds":
            alike = closest_timed([first, second], records)
            records = [record for match in alike if match for record in match.runs.records]
        found = [finding for pair in pairs(first, second, records) if (finding := compare(*pair))]
        return replace(found[0], smaller=tuple(found[1:])) if found else None

    return _on(check, first, second)


def counted(what: str, ours: Callable[[], float], theirs: float, digits: int) -> Check:
    """Our live count rounds to the paper's figure."""

    def check(records: Sequence[Record]) -> Finding:
        found = round(ours(), digits)
        return Finding(-abs(found - theirs), f"{what}: we count {found:,}, the paper {theirs:,}")

    return check


def never_forgets(method: str) -> Check:
    """In every record of `method`, at any scale, no task's accuracy ever changes."""

    def check(records: Sequence[Record]) -> Finding | None:
        own = [r for r in select(records, method=method) if len(r["matrix"]) > 1]
        if not own:
            return None
        moved = max(
            abs(row[task] - record["matrix"][task][task])
            for record in own
            for after, row in enumerate(record["matrix"])
            for task in range(after)
            if row[task] is not None
        )
        where = ", ".join(sorted({record["benchmark"] for record in own}))
        evidence = f"{where}: an old task moved by {moved:g} at most (records: {len(own)})"
        return Finding(-moved, evidence)

    return check


def steady(cell: Cell) -> Check:
    """Over at least three task orders, the standard deviation of ACC is at most `TOLERANCE`."""

    def check(records: Sequence[Record]) -> Finding | None:
        match = closest(cell, records)
        if match is None or (spread := _spread(match.runs)) is None:
            return None
        evidence = f"{cell.benchmark}: the deviation is {spread:.2f} ({match})"
        return Finding(TOLERANCE - spread, evidence, match.exact, size=match.size_text)

    return _on(check, cell)


def _spread(runs: Runs) -> float | None:
    found = summary(runs, "acc")
    return found[1] if found and len(runs.seeds) >= 3 else None
