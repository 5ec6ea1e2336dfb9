"""How far a figure may be moved by its seeds. Every verdict of the book goes by this rule."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from clnb.book import names
from clnb.book.papers.matching import SIZE
from clnb.experiment.identity import superseded
from clnb.experiment.records import Record
from clnb.report.loading import select
from clnb.report.runs import Runs
from clnb.report.scores import difference, margin_of, summary

GROUP = ("benchmark", "method", "changed", "fingerprint", "code")
ENOUGH_SEEDS = 3
SPREADS = 3
"""With fewer seeds, a gap must exceed this many standard deviations of the nearest runs."""
LEAST_SPREAD = 0.5
"""A closed form barely varies, and must not lend that to a method which trains."""
ONE_SEED = 3.0
"""The margin in points where no runs have enough seeds to lend their spread."""
ONE_TIMING = 0.1
"""The same for a time, as a share of it."""


@dataclass(frozen=True)
class Measured:
    """A score or a difference. What lies within `margin` of it is too close to call."""

    mean: float
    margin: float
    basis: str
    """Its seeds, and where the margin comes from."""

    @property
    def clear(self) -> bool:
        """Whether it is surely not zero."""
        return abs(self.mean) > self.margin

    @property
    def call(self) -> str:
        """A difference in words."""
        return "too close to call" if not self.clear else "ahead" if self.mean > 0 else "behind"


def level(runs: Runs, score: str, records: Sequence[Record]) -> Measured | None:
    """The mean score of some runs."""
    if not (found := summary(runs, score)):
        return None
    margin = None if found[1] is None else margin_of(found[1], len(runs.seeds))
    return _measured(found[0], margin, len(runs.seeds), [runs], score, records)


def gap(first: Runs, second: Runs, score: str, records: Sequence[Record]) -> Measured | None:
    """`first` minus `second`, on the seeds that they share."""
    if not (found := difference(first, second, score)):
        return None
    return _measured(found.mean, found.margin, len(found.seeds), [first, second], score, records)


def _measured(
    mean: float,
    margin: float | None,
    seeds: int,
    sides: list[Runs],
    score: str,
    records: Sequence[Record],
) -> Measured:
    counted = "one seed" if seeds == 1 else f"{seeds} seeds"
    if margin is not None and seeds >= ENOUGH_SEEDS:
        return Measured(mean, margin, f"± {margin:.1f} on {counted}")
    if score == "train_seconds":
        margin = ONE_TIMING * sides[0].first[score]
    elif lent := [found for side in sides if (found := _nearest_spread(side, score, records))]:
        spread, lender = max(lent)
        margin = SPREADS * max(spread, LEAST_SPREAD)
        return Measured(mean, margin, f"± {margin:.1f} on {counted}, from the spread of {lender}")
    else:
        margin = ONE_SEED
    return Measured(mean, margin, f"± {margin:.1f} assumed, on {counted}")


def _nearest_spread(runs: Runs, score: str, records: Sequence[Record]) -> tuple[float, str] | None:
    """A standard deviation, and whose: of the same benchmark, size and method if there is one."""
    ours = runs.first

    def distance(other: Runs) -> tuple[int, ...]:
        theirs = other.first["settings"]
        differing = {name for name, value in ours["settings"].items() if theirs.get(name) != value}
        size = differing & {*SIZE, "scenario", "tuning"}
        return len(size), other.method != runs.method, len(differing), -len(other.seeds)

    for alike in ("benchmark", "method"):
        groups: dict[str, dict[int, Record]] = defaultdict(dict)
        for record in select(records, **{alike: ours[alike]}):
            groups[repr([superseded(record), *map(record.get, GROUP)])][record["seed"]] = record
        rows = [Runs(list(own.values())) for own in groups.values() if len(own) >= ENOUGH_SEEDS]
        for row in sorted(rows, key=distance):
            if (found := summary(row, score)) and found[1]:
                where = (
                    "" if alike == "benchmark" else f" on {names.benchmark(row.first['benchmark'])}"
                )
                return found[1], f"{names.method(row.method)}'s {len(row.seeds)} seeds{where}"
    return None
