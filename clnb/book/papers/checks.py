"""The kinds of check that decide a claim."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import stdev
from typing import Any

from clnb.book import names
from clnb.book.papers.beside import TOLERANCE
from clnb.book.papers.matching import Match, closest, closest_timed, pairs
from clnb.book.papers.noise import ENOUGH_SEEDS, Measured, gap, level
from clnb.book.papers.noise import ONE_SEED as ONE_SEED
from clnb.book.papers.published import Cell
from clnb.experiment.records import Record
from clnb.report.loading import select
from clnb.report.runs import assignment

WORDS = {"acc": "accuracy", "fm": "forgetting", "la": "accuracy on a new task"}
WORDS |= {"top5": "top-5 accuracy", "train_seconds": "training time"}
PHRASES = {
    "bilevel=false": "no bilevel step",
    "strength=0": "no cloning",
    "spatial=false": "no spatial module",
    "channel=false": "no channel module",
    "start=scratch": "modules from scratch",
    "train_base=false": "an untrained base",
    "fixed_memory=true": "in all",
    "tuning=true": "the tuning tasks",
    "side_statistics=true": "their batch statistics",
    "block_relu=true": "the authors' network",
    "device=cpu": "a CPU",
}


@dataclass(frozen=True)
class Finding:
    """What one check saw."""

    slack: float
    """How far the result is on the claim's side. Below zero, it is against the claim."""
    evidence: str
    exact: bool = True
    """Whether it was seen at the paper's scale and settings."""
    close: bool = False
    """Whether the seeds leave the other answer open."""
    size: str = ""
    """How the runs were smaller than the paper's, in words."""


@dataclass(frozen=True)
class Check:
    """Call it with records, for its finding at the most faithful size, if they can say."""

    at_each_size: Callable[[Sequence[Record]], list[Finding]]
    cells: tuple[Cell, ...] = ()
    """The runs that it needs at the paper's scale."""
    figure: bool = False
    """Whether it asks for a published figure to come out again, and not for a comparison."""

    def __call__(self, records: Sequence[Record]) -> Finding | None:
        return next(iter(self.at_each_size(records)), None)


def _name(cell: Cell, other: Cell) -> str:
    own = {name: v for name, v in cell.settings.items() if other.settings.get(name) != v}
    name = names.method(cell.method)
    return f"{name} with {words}" if (words := in_words(own)) else name


def in_words(settings: Mapping[str, Any]) -> str:
    """Settings as a person would say them."""
    said: dict[str, Callable[[Any], Any]] = {
        "fraction": lambda share: f"{100 * float(share):g}% of the data",
        "epochs": lambda count: f"{count} epochs",
        "tasks": lambda count: f"{count} tasks",
        "memory": lambda count: f"{count} slots",
        "semantic_share": lambda share: f"a share of {100 * share:g}%",
        "backbone": lambda name: names.BACKBONES.get(name, name),
    }
    parts = (
        said[name](value) if name in said else PHRASES.get(text := assignment(name, value), text)
        for name, value in settings.items()
        if name not in ("stem", "replay_batch", "norm", "class_order")
    )
    return ", ".join(parts)


def reaches(cell: Cell, score: str = "acc") -> Check:
    """Our mean is at most `TOLERANCE` below the paper's figure. A miss must be a clear one."""

    def check(records: Sequence[Record]) -> list[Finding]:
        match = closest(cell, records)
        if not match or "tasks" in match.differences:  # fewer tasks are another problem
            return []
        if not (ours := level(match.runs, score, records)):
            return []
        slack = ours.mean - cell.paper[score][0] + TOLERANCE
        evidence = f"We got {ours.mean:.2f} ({ours.basis}), and allow {TOLERANCE:g} points"
        if match.size:
            evidence = f"We got {ours.mean:.2f} in a smaller run ({in_words(match.size)})"
        return [Finding(slack, evidence, match.exact, -ours.margin <= slack < 0)]

    return Check(check, (cell,), figure=True)


def leads(first: Cell, second: Cell, by: float = 0, score: str = "acc") -> Check:
    """On paired seeds, `first` scores more than `by` above `second`."""
    timing = score == "train_seconds"
    shared = {n: v for n, v in first.settings.items() if second.settings.get(n) == v}
    where = names.benchmark(first.benchmark) + (f" ({said})" if (said := in_words(shared)) else "")

    def compare(a: Match, b: Match, lead: Measured, records: Sequence[Record]) -> Finding:
        size = dict(sorted(a.size.items()))
        if timing and not a.runs.first["hardware"].get("gpu"):  # as the paper's had
            size["device"] = "cpu"
        amount = f"{abs(lead.mean):.1f}{' seconds' if timing else ''}"
        evidence = (
            f"On {where}, the {WORDS[score]} of {_name(first, second)} is {amount} "
            f"{'above' if lead.mean > 0 else 'below'} that of {_name(second, first)} ({lead.basis})"
        )
        if by:
            evidence += f", where the claim needs {by:+.1f} once we allow {TOLERANCE:g}"
        slack, exact = lead.mean - by, a.exact and b.exact and not size
        close = abs(slack) <= lead.margin
        if slack < 0 and not close:
            ours = _cost_of_departures(first, second, score, a.size, records)
            if close := -slack <= lead.margin + ours:
                evidence += f", but our departures from the authors' code cost CTN {ours:.1f} there"
        return Finding(slack, evidence, exact, close, in_words(size))

    def check(records: Sequence[Record]) -> list[Finding]:
        if timing:
            alike = closest_timed([first, second], records)
            records = [record for match in alike if match for record in match.runs.records]
        found = [
            (a, b, gap(a.runs, b.runs, score, records)) for a, b in pairs(first, second, records)
        ]
        return [compare(a, b, lead, records) for a, b, lead in found if lead]

    return Check(check, (first, second))


def _cost_of_departures(
    first: Cell, second: Cell, score: str, size: Mapping[str, Any], records: Sequence[Record]
) -> float:
    """How much `first` minus `second` would gain, were CTN run by its authors' code."""
    cell, sign = (first, 1) if first.method == "ctn" else (second, -1)
    if cell.method != "ctn":
        return 0.0
    whole = {name: v for name, v in cell.settings.items() if name not in ("strength", "bilevel")}
    ours = replace(cell, settings=whole)
    for a, b in pairs(replace(ours, method="ctn_authors"), ours, records):
        if a.size == size and (found := gap(a.runs, b.runs, score, records)):
            return max(sign * found.mean, 0.0)
    return 0.0


def counted(what: str, ours: Callable[[], float], theirs: float, digits: int) -> Check:
    """Our live count rounds to the paper's figure."""

    def check(records: Sequence[Record]) -> list[Finding]:
        found = round(ours(), digits)
        evidence = f"For {what}, we count {found:,} and the paper {theirs:,}"
        return [Finding(-abs(found - theirs), evidence)]

    return Check(check, figure=True)


def never_forgets(method: str) -> Check:
    """In every record of `method`, at any scale, no task's accuracy ever changes."""

    def check(records: Sequence[Record]) -> list[Finding]:
        own = [r for r in select(records, method=method) if len(r["matrix"]) > 1]
        if not own:
            return []
        moved = max(
            abs(row[task] - record["matrix"][task][task])
            for record in own
            for after, row in enumerate(record["matrix"])
            for task in range(after)
            if row[task] is not None
        )
        evidence = f"In {len(own)} runs, an old task's accuracy moved by {moved:g} at most"
        return [Finding(-moved, evidence)]

    return Check(check)


def steady(cell: Cell) -> Check:
    """Over at least three task orders, the standard deviation of ACC is at most `TOLERANCE`."""

    def check(records: Sequence[Record]) -> list[Finding]:
        match = closest(cell, records)
        if match is None or (orders := len(match.runs.seeds)) < ENOUGH_SEEDS:
            return []
        from scipy.stats import chi2  # slow to import

        spread = stdev(record["acc"] for record in match.runs.records)
        high, low = (
            spread * ((orders - 1) / end) ** 0.5 for end in chi2.interval(0.95, orders - 1)
        )
        evidence = f"Over {orders} orders, the deviation is {spread:.2f}"
        close = bool(low <= TOLERANCE <= high)
        return [Finding(TOLERANCE - spread, evidence, match.exact, close, in_words(match.size))]

    return Check(check, (cell,))
