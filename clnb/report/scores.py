"""The scores in a record, their means over seeds, and differences on paired seeds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from clnb import metrics
from clnb.errors import InputError
from clnb.experiment.records import Record, headline, scenario_matrix, weights
from clnb.report.loading import Records, as_records
from clnb.report.runs import Runs, mean_and_spread, sections
from clnb.upgrade import counted_alike, counted_cheaply

COSTS = ("parameters", "stored_bytes", "train_flops", "train_seconds")
CHEAPER = "Some of these runs convolved small maps by a cheaper algorithm, and count fewer FLOPs."
CACHED = "FLOPs and bytes leave out the frozen network. So do seconds, where a cache served it."


def timed(record: Record) -> bool:
    """Whether a run's seconds mean anything: it had a GPU to itself, or seldom lacked a core."""
    if record["hardware"].get("gpu"):
        return not record.get("shared_card")
    return (record.get("cpu_seconds") or 0) >= 0.9 * record["seconds"]


def flop_notes(records: Iterable[Record]) -> list[str]:
    """What the costs of these runs leave out, or count in another way."""
    records = list(records)
    cheaper = set(map(counted_cheaply, records)) - {None}
    notes = [CHEAPER] if len(cheaper) > 1 else []
    return [*notes, CACHED] if any("cached_features" in r for r in records) else notes


def score(record: Record, name: str) -> float | None:
    """A field such as `acc`, or the ACC of a matrix under `also`. `None` if it has neither.

    `score`, `forgetting` and `bwt` are the scenario's own: among all classes under `class`.
    """
    if name == "score":
        return headline(record)
    if name in ("forgetting", "bwt"):
        value = (metrics.bwt if name == "bwt" else metrics.fm)(scenario_matrix(record))
        return None if math.isnan(value) or record["la"] is None else value
    if name == "train_seconds" and not timed(record):
        return None
    if name not in record["also"]:
        return record.get(name)
    value = metrics.mean_accuracy(
        record["also"][name][-1], None if name == "top5" else weights(record)
    )
    return None if math.isnan(value) else value


def summary(runs: Runs, name: str) -> tuple[float, float | None] | None:
    """A score's mean and standard deviation, if every seed has it."""
    records = runs.records
    if name == "train_flops":  # a mean over two ways of counting would be neither's figure
        records = [r for r in records if counted_cheaply(r) == counted_cheaply(runs.first)]
    values = [value for record in records if (value := score(record, name)) is not None]
    return mean_and_spread(values) if len(values) == len(records) else None


def plus_minus(found: tuple[float, float | None] | None) -> str:
    """A mean and its spread as text."""
    if found is None:
        return "n/a"
    return f"{found[0]:.2f}" + ("" if found[1] is None else f" ± {found[1]:.2f}")


@dataclass(frozen=True)
class Difference:
    """How far one method is ahead of another, on the seeds that both were run with."""

    mean: float
    margin: float | None
    """Half the width of the interval (Student's t). One seed gives none, and so do two
    methods that no seed changes."""
    seeds: list[int]
    confidence: float = 0.95

    @property
    def clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.margin is not None and abs(self.mean) > self.margin

    def __str__(self) -> str:
        if self.margin is None:
            runs = "one run each" if self.seeds[1:] else "one seed"
            return f"{self.mean:+.2f} ({runs}, so no interval)"
        low, high = self.mean - self.margin, self.mean + self.margin
        interval = f"{100 * self.confidence:.3g}% interval {low:+.2f} to {high:+.2f}"
        return f"{self.mean:+.2f} ({interval}, {len(self.seeds)} seeds)"


def paired(first: Records, second: Records, name: str = "score") -> Difference:
    """`first` minus `second`, seed by seed. Each is one method with one set of settings.

    The `score` is ACC, but among all classes under `scenario=class`.
    """
    ours = as_records(first)
    both = counted_alike(ours + as_records(second))
    sides = [sections(side) for side in (both[: len(ours)], both[len(ours) :])]
    if any(len(side) != 1 or len(side[0].rows) != 1 for side in sides):
        raise InputError("Each side of a paired difference is one method with one set of settings.")
    a, b = (side[0].rows[0] for side in sides)
    if len(sections([a.first, b.first])) > 1:
        raise InputError("A paired difference needs the same benchmark, data and scenario.")
    found = difference(a, b, name)
    if found is None:
        raise InputError(f"{a.label} and {b.label} share no seed that has the score {name!r}.")
    return found


def difference(
    first: Runs, second: Runs, name: str = "acc", confidence: float = 0.95
) -> Difference | None:
    """`paired` for two rows of one section, or `None` if they share no seed."""
    a, b = (
        {r["seed"]: value for r in runs.records if (value := score(r, name)) is not None}
        for runs in (first, second)
    )
    if not (seeds := sorted(a.keys() & b.keys())):
        return None
    mean, spread = mean_and_spread([a[seed] - b[seed] for seed in seeds])
    if spread is None or len({(a[seed], b[seed]) for seed in seeds}) == 1:
        return Difference(mean, None, seeds)
    return Difference(mean, margin_of(spread, len(seeds), confidence), seeds, confidence)


def margin_of(spread: float, seeds: int, confidence: float = 0.95) -> float:
    """Half the width of a mean's interval (Student's t), given the seeds' standard deviation."""
    from scipy.special import stdtrit  # the inverse of t's distribution, and quick to import

    return float(stdtrit(seeds - 1, (1 + confidence) / 2)) * spread / seeds**0.5
