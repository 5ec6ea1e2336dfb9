"""The kinds of check that decide a claim."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from clnb.book import names
from clnb.book.papers.beside import TOLERANCE
from clnb.book.papers.matching import Match, closest, closest_timed, pairs, random_start
from clnb.book.papers.published import Cell
from clnb.experiment.records import Record
from clnb.report.loading import select
from clnb.report.runs import Runs, assignment
from clnb.report.scores import difference, margin_of, plus_minus, summary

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
    "module_init=random": "CCLL's random start",
    "device=cpu": "a CPU",
}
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
    own = {name: v for name, v in cell.settings.items() if other.settings.get(name) != v}
    name = names.METHODS.get(cell.method, [cell.method])[0]
    return f"{name} with {words}" if (words := in_words(own)) else name


def _seeds(seeds: Sequence[int]) -> str:
    return "one seed" if len(seeds) == 1 else f"{len(seeds)} seeds"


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
        if name not in ("stem", "replay_batch", "norm")
    )
    return ", ".join(parts)


def reaches(cell: Cell, score: str = "acc") -> Check:
    """Our mean is at most `TOLERANCE` below the paper's figure."""

    def check(records: Sequence[Record]) -> Finding | None:
        match = closest(cell, records)
        if not (match and (ours := summary(match.runs, score))):
            return None
        if "tasks" in match.differences:  # fewer tasks are another problem
            return None
        slack = ours[0] - cell.paper[score][0] + TOLERANCE
        evidence = f"We got {plus_minus(ours)} on {_seeds(match.runs.seeds)}"
        evidence += f", in a smaller run ({in_words(match.size)})" * bool(match.size)
        evidence += f", and allow {TOLERANCE:g} points" * (match.exact and 0 <= slack < TOLERANCE)
        noisy = ours[1] is None or abs(slack) <= margin_of(ours[1], len(match.runs.seeds))
        return Finding(slack, evidence, match.exact, noisy, absolute=True)

    return _on(check, cell)


def leads(first: Cell, second: Cell, by: float = 0, score: str = "acc") -> Check:
    """On paired seeds, `first` scores more than `by` above `second`."""

    def compare(a: Match, b: Match) -> Finding | None:
        if not (lead := difference(a.runs, b.runs, score)):
            return None
        exact, size, one_seed = a.exact and b.exact, a.size_text, ONE_SEED
        if random_start(a.differences | b.differences):
            size += " module_init=random"
        if score == "train_seconds":
            on_gpu = bool(a.runs.first["hardware"].get("gpu"))  # as the paper's were
            exact, size = exact and on_gpu, f"{size} {'device=cpu' * (not on_gpu)}".strip()
            one_seed = ONE_TIMING * a.runs.first[score]
        shared = {n: v for n, v in first.settings.items() if second.settings.get(n) == v}
        where = names.BENCHMARKS.get(first.benchmark, first.benchmark)
        where += f" ({in_words(shared)})" * bool(shared)
        slack, unit = lead.mean - by, " seconds" if score == "train_seconds" else ""
        side = f"{abs(lead.mean):.1f}{unit} {'above' if lead.mean > 0 else 'below'}"
        spread = "" if lead.margin is None else f" ± {lead.margin:.1f},"
        evidence = (
            f"On {where}, the {WORDS[score]} of {_name(first, second)} is {side} that of "
            f"{_name(second, first)} ({f'{spread} {_seeds(lead.seeds)}'.strip()})"
        )
        evidence += f", where the claim needs {by:+.1f} once we allow {TOLERANCE:g}" * bool(by)
        ours, other = summary(a.runs, score), summary(b.runs, score)
        if ours and other and (ours[0] - other[0] - by) * slack < 0:  # as the tables show them
            evidence += (
                f". Their means over unequal seeds point the other way: {ours[0]:.1f} on "
                f"{_seeds(a.runs.seeds)}, against {other[0]:.1f} on {_seeds(b.runs.seeds)}"
            )
        return Finding(
            slack or -1e-9,  # a tie is not a lead
            evidence,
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
        return Finding(
            -abs(found - theirs), f"For {what}, we count {found:,} and the paper {theirs:,}"
        )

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
        evidence = f"In {len(own)} runs, an old task's accuracy moved by {moved:g} at most"
        return Finding(-moved, evidence)

    return check


def steady(cell: Cell) -> Check:
    """Over at least three task orders, the standard deviation of ACC is at most `TOLERANCE`."""

    def check(records: Sequence[Record]) -> Finding | None:
        match = closest(cell, records)
        if match is None or (spread := _spread(match.runs)) is None:
            return None
        from scipy.stats import chi2  # slow to import

        evidence = f"Over {len(match.runs.seeds)} orders, the deviation is {spread:.2f}"
        freedom = len(match.runs.seeds) - 1
        high, low = (spread * (freedom / end) ** 0.5 for end in chi2.interval(0.95, freedom))
        noisy = bool(low <= TOLERANCE <= high)
        return Finding(
            TOLERANCE - spread, evidence, match.exact, noisy, size=match.size_text, close=noisy
        )

    return _on(check, cell)


def _spread(runs: Runs) -> float | None:
    found = summary(runs, "acc")
    return found[1] if found and len(runs.seeds) >= 3 else None
