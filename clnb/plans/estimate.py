"""How long a run will take, judged from records of the same method on the same benchmark."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import Any, NamedTuple

from clnb.experiment.records import Record, chip

SIZE = ("tasks", "fraction", "epochs")


class Estimate(NamedTuple):
    """A time, and the hardware of the records that it comes from."""

    seconds: float
    hardware: frozenset[str]


class Timings:
    """The times of earlier runs. Each of `sources` is trusted before the next."""

    def __init__(self, *sources: Iterable[Record]) -> None:
        self.alike: dict[tuple[Any, ...], list[tuple[int, Record]]] = defaultdict(list)
        for rank, records in enumerate(sources):
            for record in records:
                if all(record["settings"].get(name) for name in SIZE):
                    self.alike[_kind(record)].append((rank, record))

    def estimate(self, identity: Record) -> Estimate | None:
        """The median time of the nearest records, scaled by tasks, fraction and epochs.

        With no record of this method, benchmark and backbone there is no basis, and no guess.
        """
        wanted = identity["settings"]
        ranked = [
            ((rank, sum(value != record["settings"].get(n) for n, value in wanted.items())), record)
            for rank, record in self.alike.get(_kind(identity), [])
        ]
        if not ranked:
            return None
        least = min(distance for distance, _ in ranked)
        nearest = [record for distance, record in ranked if distance == least]
        seconds = median(_seconds(r) * _work(wanted) / _work(r["settings"]) for r in nearest)
        return Estimate(seconds, frozenset(map(chip, nearest)))


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


def _kind(record: Record) -> tuple[Any, ...]:
    return record["method"], record["benchmark"], str(record["settings"].get("backbone"))


def _seconds(record: Record) -> float:
    """On a busy CPU the clock also counts waiting, which the processor's time leaves out."""
    busy = None if record["hardware"].get("gpu") else record.get("cpu_seconds")
    return min(record["seconds"], busy or record["seconds"])


def _work(settings: dict[str, Any]) -> float:
    return settings["tasks"] * settings["fraction"] * settings["epochs"]
