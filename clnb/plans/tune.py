"""Choosing settings without a look at the test set."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from clnb.data import Benchmark
from clnb.errors import Diverged, InputError
from clnb.experiment.records import Record, headline
from clnb.experiment.setup import Setup
from clnb.learners import Learner, find_method
from clnb.plans.grid import check_count, points, spell
from clnb.plans.performing import Performer, Wanted


@dataclass(frozen=True)
class Trial:
    """One point of the grid, with a record for each seed, or none if any seed diverged."""

    settings: dict[str, Any]
    records: list[Record] = field(repr=False)

    @property
    def acc(self) -> float | None:
        """The mean over seeds of the average accuracy after the last task."""
        return fmean(record["acc"] for record in self.records) if self.records else None

    @property
    def score(self) -> float | None:
        """What trials are ranked by: the same, but among all classes under `scenario=class`."""
        return fmean(map(headline, self.records)) if self.records else None

    @property
    def deviation(self) -> float | None:
        """The score's standard deviation over seeds, given two or more."""
        return stdev(map(headline, self.records)) if len(self.records) > 1 else None


@dataclass(frozen=True, repr=False)
class Tuned:
    """The evidence of a search: its trials, best first. Print it for a table."""

    trials: list[Trial]

    @property
    def settings(self) -> dict[str, Any]:
        """The best point of the grid, ready for `clnb.run(..., **tuned.settings)`."""
        return dict(self.trials[0].settings)

    @property
    def records(self) -> list[Record]:
        """Every trial's records. Their scale is `tuning`, so no table mixes them with results."""
        return [record for trial in self.trials for record in trial.records]

    def __repr__(self) -> str:
        best = self.trials[0].records
        seeds = ", ".join(str(record["seed"]) for record in best)
        what = "ACC among all classes" if best[0]["settings"]["scenario"] == "class" else "ACC"
        lines = [
            f"{best[0]['method']} on {best[0]['benchmark']}, tuning {what} with seeds {seeds}:"
        ]
        for trial in self.trials:
            score = "diverged" if trial.score is None else f"{trial.score:.2f}"
            spread = "" if trial.deviation is None else f" ± {trial.deviation:.2f}"
            lines.append(f"  {score + spread:<15}{spell(trial.settings)}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Entrant:
    """A method in a search: the settings that stay fixed, and the points to try."""

    method: str | type[Learner]
    fixed: dict[str, Any]
    points: Sequence[dict[str, Any]]

    def runs(self, benchmark: str | Benchmark, seeds: Sequence[int]) -> list[Wanted]:
        """Its runs on held-out data, point by point. Every value is checked."""
        runs = []
        for point in self.points:
            settings = self.fixed | point
            apart = Setup.resolve(self.method, benchmark, 0, settings).protocol.tuning_tasks
            if apart and settings.get("tasks"):  # fewer tasks are set apart than are scored
                settings["tasks"] = min(settings["tasks"], apart)
            runs += [(self.method, seed, settings | {"tuning": True}) for seed in seeds]
        return runs


def search(entrants: Sequence[Entrant], seeds: Sequence[int], perform: Performer) -> list[Tuned]:
    """Try each entrant's points on held-out data, all in one go so that they can share workers."""
    records = iter(
        perform([run for each in entrants for run in each.runs(perform.benchmark, seeds)])
    )
    found = []
    for entrant in entrants:
        repeats = [[next(records) for _ in seeds] for _ in entrant.points]
        trials = [
            Trial(point, [] if None in own else list(filter(None, own)))
            for point, own in zip(entrant.points, repeats, strict=True)
        ]
        trials.sort(key=lambda trial: 1 if trial.score is None else -trial.score)
        if not trials[0].records:
            name = find_method(entrant.method).__name__
            raise Diverged(f"{name} diverged at every point that was tried. Try lower rates.")
        found.append(Tuned(trials))
    return found


def tune(
    method: str | type[Learner],
    benchmark: str | Benchmark,
    grid: Mapping[str, Sequence[Any]],
    *,
    seeds: Sequence[int] = (0,),
    results: str | Path | None = None,
    device: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Tuned:
    """Try every combination in `grid`, and rank them by the scenario's own accuracy.

    The runs use the benchmark's tuning tasks, as in Appendix C.5 of the CTN paper. A benchmark
    with none holds out a fifth of its training data. A tie goes to the earlier combination.

    Args:
        method: as in `clnb.run`.
        benchmark: as in `clnb.run`.
        grid: a list of values for each setting to search.
        seeds: each combination is run once with each.
        results: a folder for records and checkpoints, so that a search can stop and go on.
        device: as in `clnb.run`.
        progress: whether to tell of each run on standard error.
        settings: settings that stay fixed.
    """
    searched = points(grid)
    if not isinstance(seeds, list | tuple | range) or not seeds:
        raise InputError(f"Bad seeds {seeds!r}: give seeds such as [0, 1, 2].")
    if "tuning" in grid or not settings.pop("tuning", True):
        raise InputError("tune always sets tuning=true: it never scores on a test set.")
    if twice := sorted(settings.keys() & grid.keys()):
        raise InputError(f"{twice[0]} is in both the settings and the grid.")
    check_count(len(searched) * len(seeds))
    entrant = Entrant(find_method(method), settings, searched)
    [tuned] = search(
        [entrant], list(dict.fromkeys(seeds)), Performer(benchmark, results, device, progress)
    )
    _warn_of_edges(tuned.settings, grid)
    return tuned


def _warn_of_edges(best: dict[str, Any], grid: Mapping[str, Sequence[Any]]) -> None:
    for name, values in grid.items():
        numbers = len(values) > 2 and all(type(value) in (int, float) for value in values)
        if numbers and best[name] and best[name] in (min(values), max(values)):
            message = f"The best {name}, {best[name]}, is at the grid's edge: try beyond it."
            warnings.warn(message, stacklevel=3)
