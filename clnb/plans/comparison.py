"""A fair comparison's runs: equal tuning, paired seeds, and a rival at the newcomer's budget."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from clnb import seeds as seeding
from clnb.data import Benchmark, Options
from clnb.errors import Diverged, InputError, unknown
from clnb.experiment.records import Record, headline
from clnb.experiment.setup import Setup, jsonable
from clnb.learners import Learner, find_method, method_name, methods
from clnb.learners.parts.ranges import pick
from clnb.runtime import Runtime
from clnb.settings import declared

NETWORK: tuple[str, ...] = ("backbone", "stem", "block_relu", "backbone_weights")
NETWORK += ("image_size", "frozen", "open_blocks")
MEMORY = ("memory", "fixed_memory", "write_rule")
ALIKE = 1.1
"""Two amounts count as equal within this factor."""

Wanted = tuple[Any, int, dict[str, Any]]
"""A run: its method, seed and settings."""
Perform = Callable[[list[Wanted]], list[Record | None]]
"""Gives each run's record, or `None` where training diverged."""


@dataclass(frozen=True)
class Side:
    """One method in a comparison."""

    method: str | type[Learner]
    name: str
    fixed: dict[str, Any]
    """The settings that no trial changes."""
    trials: Sequence[dict[str, Any]] = ()
    chosen: dict[str, Any] | None = None
    """The trial that did best on held-out data."""
    records: Sequence[Record] = ()

    @property
    def score(self) -> float:
        """Its mean over the seeds."""
        return fmean(map(headline, self.records))

    def amount(self, name: str) -> float:
        """The mean of a count in its records."""
        return fmean(record[name] for record in self.records)


def make_sides(
    named: Sequence[Any], benchmark: str | Benchmark, settings: Mapping[str, Any]
) -> list[Side]:
    """Each method with the settings that it knows, all under the first one's scenario."""
    found = [find_method(method) for method in named]
    shared = declared(Options).keys() | declared(Runtime).keys()
    known = shared.union(*map(declared, found))
    for name in settings.keys() - known:
        raise unknown("setting", name, known)
    if "tuning" in settings:
        raise InputError("compare sets tuning itself: it tunes on held-out data, and then tests.")
    if len(set(found)) < len(found):
        raise InputError("A method is named twice. To compare two settings, subclass it.")
    sides: list[Side] = []
    for method, kind in zip(named, found, strict=True):
        fixed = {n: v for n, v in settings.items() if n in shared or n in declared(kind)}
        fixed |= {"scenario": sides[0].fixed["scenario"]} if sides else {}
        fixed["scenario"] = Setup.resolve(method, benchmark, 0, fixed).options.scenario
        name = method_name(kind)
        sides.append(Side(method, name + " (2)" * any(s.name == name for s in sides), fixed))
    return sides


def trial_points(side: Side, benchmark: str | Benchmark, trials: int) -> list[dict[str, Any]]:
    """The defaults, then points that cover each range evenly (a Latin hypercube).

    They depend on a setting's name and not on the method, so that two copies get the same ones.
    """
    kind = find_method(side.method)
    space = kind.ranges()
    for name in space.keys() - declared(kind).keys():
        raise unknown(f"setting in {kind.__name__}.search_space:", name, declared(kind))
    defaults = Setup.resolve(side.method, benchmark, 0, side.fixed).learner_settings
    free = {n: r for n, r in space.items() if n not in side.fixed}
    places = [(k + 0.5) / trials for k in range(trials) if k != trials // 2]  # not the middle
    orders = {n: seeding.generator(0, "trials", n).permutation(places).tolist() for n in free}
    points = [
        {n: pick(r, defaults[n], orders[n][trial]) for n, r in free.items()}
        for trial in range(trials - 1)
    ]
    return [{}, *points] if free else [{}]


def tune_and_test(
    sides: Sequence[Side],
    benchmark: str | Benchmark,
    seeds: Sequence[int],
    trials: int,
    perform: Perform,
) -> list[Side]:
    """Choose each side's settings on held-out data, and then run them on every seed."""
    sides = [replace(side, trials=trial_points(side, benchmark, trials)) for side in sides]
    tried = iter(perform([run for side in sides for run in trial_runs(side, seeds)]))
    for place, side in enumerate(sides):
        records = [next(tried) for _ in trial_runs(side, seeds)]
        scores = [headline(record) if record else -1 for record in records] or [0]
        if max(scores) < 0:
            raise Diverged(f"{side.name} diverged in every trial. Lower its default lr.")
        sides[place] = replace(side, chosen=side.trials[scores.index(max(scores))])
    tested = iter(perform([run for side in sides for run in final_runs(side, seeds)]))
    for place, side in enumerate(sides):
        records = [next(tested) for _ in seeds]
        if None in records:
            raise Diverged(
                f"{side.name} diverged on seed {seeds[records.index(None)]} at its best settings, "
                f"{side.chosen}. Narrow its search_space."
            )
        sides[place] = replace(side, records=[record for record in records if record])
    return sides


def trial_runs(side: Side, seeds: Sequence[int]) -> list[Wanted]:
    """Its runs on held-out data. One trial leaves nothing to choose."""
    points = side.trials if len(side.trials) > 1 else ()
    return [(side.method, seeds[0], side.fixed | point | {"tuning": True}) for point in points]


def final_runs(side: Side, seeds: Sequence[int]) -> list[Wanted]:
    """Its runs on the test set."""
    return [(side.method, seed, side.fixed | (side.chosen or {})) for seed in seeds]


def at_budget_of(newcomer: Side, rival: Side, benchmark: str | Benchmark) -> Side | None:
    """The rival with the newcomer's network, memory, updates and replay, if that changes it.

    Updates and replay are matched by what the runs counted, whatever the newcomer calls them.
    """
    ours, theirs = (
        Setup.resolve(side.method, benchmark, 0, side.fixed).learner_settings
        for side in (newcomer, rival)
    )
    change = {n: ours[n] for n in (*NETWORK, *MEMORY) if n in ours.keys() & theirs.keys()}
    steps = 1.0
    if "updates" in theirs and (ratio := _ratio(newcomer, rival, "updates")):
        change["updates"] = max(1, round(theirs["updates"] * ratio))
        steps = change["updates"] / theirs["updates"]
    ratio = _ratio(newcomer, rival, "replayed") / steps
    if "replay_batch" in theirs and ratio and not 1 / ALIKE < ratio < ALIKE:
        change["replay_batch"] = max(1, round(theirs["replay_batch"] * ratio))
    change = {name: value for name, value in change.items() if value != theirs[name]}
    try:
        Setup.resolve(rival.method, benchmark, 0, rival.fixed | change)
    except InputError:  # it cannot take that network, and the audit goes on saying so
        change = {name: value for name, value in change.items() if name not in NETWORK}
    return Side(rival.method, f"{rival.name}, matched", rival.fixed | change) if change else None


def _ratio(first: Side, second: Side, name: str) -> float:
    return first.amount(name) / second.amount(name) if second.amount(name) else 0


def plan_text(benchmark: str | Benchmark, runs: Sequence[Wanted]) -> str:
    """A plan of these runs. A plan holds only names, so anything else is an error."""
    if not isinstance(benchmark, str):
        raise InputError("A plan cannot hold your own benchmark: it needs one with a name.")
    groups: dict[tuple[str, str], list[int]] = {}
    for method, seed, settings in runs:
        if any(map(callable, settings.values())):
            raise InputError("A plan cannot hold a network: name it as file.py:function.")
        pairs = (f"{name} = {_toml(value)}" for name, value in jsonable(settings).items())
        groups.setdefault((_path_of(method), ", ".join(pairs)), []).append(seed)
    return "format = 1\n" + "".join(
        f'\n[[run]]\nnotebook = "{benchmark}"\nmethods = [{_toml(method)}]\nseeds = {seeds}\n'
        f"settings = {{ {settings} }}\n"
        for (method, settings), seeds in groups.items()
    )


def _toml(value: Any) -> str:
    if isinstance(value, str) and ".py:" in value:  # a plan's paths count from its own folder
        file, _, name = value.rpartition(":")
        value = f"{Path(file).expanduser().resolve().as_posix()}:{name}"
    elif isinstance(value, str) and value.endswith(".safetensors"):
        value = Path(value).expanduser().resolve().as_posix()
    return json.dumps("null" if value is None else value, ensure_ascii=False)


def _path_of(method: Any) -> str:
    if isinstance(method, str):
        return method
    if method in methods().values():
        return method.name
    module = inspect.getmodule(method)
    file = getattr(module, "__file__", None)
    if not file or method.__module__ == "__main__" or "." in method.__qualname__:
        raise InputError(
            f"A plan cannot hold {method.__name__}: put it in a file, and name it as "
            f"my_file.py:{method.__name__}."
        )
    return f"{file}:{method.__name__}"
