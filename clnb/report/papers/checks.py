"""The kinds of check that decide a claim."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from clnb.experiment.records import Record
from clnb.report.loading import select
from clnb.report.papers.beside import NAMES, TOLERANCE
from clnb.report.papers.matching import closest, closest_pair, closest_timed
from clnb.report.papers.published import Cell
from clnb.report.runs import Runs, assignment
from clnb.report.scores import difference, plus_minus, summary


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


Check = Callable[[Sequence[Record]], Finding | None]
"""`None` means that the records cannot say."""


def _name(cell: Cell, other: Cell) -> str:
    own = [assignment(n, v) for n, v in cell.settings.items() if other.settings.get(n) != v]
    return " ".join([cell.method, *own])


def reaches(cell: Cell, score: str = "acc") -> Check:
    """Our mean is at most `TOLERANCE` below the paper's figure."""

    def check(records: Sequence[Record]) -> Finding | None:
        match = closest(cell, records)
        if not (match and (ours := summary(match.runs, score))):
            return None
        slack = ours[0] - cell.paper[score][0] + TOLERANCE
        if "tasks" in match.differences:  # fewer tasks are another problem
            return None
        return Finding(
            slack, f"{cell.benchmark}: ours is {plus_minus(ours)} ({match})", match.exact
        )

    return check


def leads(first: Cell, second: Cell, by: float = 0, score: str = "acc") -> Check:
    """On paired seeds, `first` scores more than `by` above `second`."""

    def check(records: Sequence[Record]) -> Finding | None:
        if score == "train_seconds":
            alike = closest_timed([first, second], records)
            records = [record for match in alike if match for record in match.runs.records]
        pair = closest_pair(first, second, records)
        if not (pair and (lead := difference(pair[0].runs, pair[1].runs, score))):
            return None
        exact = pair[0].exact and pair[1].exact
        if score == "train_seconds":  # the paper timed a GPU
            exact = exact and bool(pair[0].runs.first["hardware"].get("gpu"))
        shared = {n: v for n, v in first.settings.items() if second.settings.get(n) == v}
        changes = shared | pair[0].differences | pair[1].differences
        where = " ".join([first.benchmark, *(assignment(*item) for item in changes.items())])
        names = f"{_name(first, second)} minus {_name(second, first)}"
        slack = lead.mean - by
        noisy = lead.margin is None or abs(slack) <= lead.margin
        # A tie is not a lead.
        return Finding(
            slack or -1e-9, f"{where}: {NAMES[score]} of {names} is {lead}", exact, noisy
        )

    return check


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
        return Finding(TOLERANCE - spread, evidence, match.exact)

    return check


def _spread(runs: Runs) -> float | None:
    found = summary(runs, "acc")
    return found[1] if found and len(runs.seeds) >= 3 else None
