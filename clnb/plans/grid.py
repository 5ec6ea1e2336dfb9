"""From lists of methods, seeds and settings to single runs."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

from clnb.errors import InputError
from clnb.experiment.records import Record, run_key
from clnb.experiment.setup import Setup

MOST_RUNS = 20_000


@dataclass(frozen=True)
class Run:
    """One run as plain data, which can be handed to another process."""

    method: str
    benchmark: str
    seed: int
    settings: dict[str, Any]

    def resolve(self) -> Setup:
        """The run with every name and value checked. A user's file is imported anew."""
        return Setup.resolve(self.method, self.benchmark, self.seed, self.settings)

    @cached_property
    def identity(self) -> Record:
        """What its record will say of it, but for the data's fingerprint."""
        return self.resolve().identity(data="")

    @cached_property
    def key(self) -> str:
        """A hash that two runs share if they resolve alike. It needs no data."""
        return run_key(self.identity)

    @property
    def variant(self) -> str:
        """The method and the settings that were given."""
        return f"{self.method.rpartition(':')[2]} {spell(self.settings)}".strip()

    def __str__(self) -> str:
        return f"{self.variant} on {self.benchmark}, seed {self.seed}"


def assignment(name: str, value: Any) -> str:
    """`name=value` as `--set` reads it."""
    as_json = json.dumps(value, separators=(",", ":"), default=str)
    return f"{name}={value if isinstance(value, str) else as_json}"


def spell(settings: Mapping[str, Any]) -> str:
    """Several of them."""
    return " ".join(assignment(*item) for item in settings.items())


def points(grid: Any) -> list[dict[str, Any]]:
    """Every combination of a grid's values. The last name varies fastest."""
    if not isinstance(grid, Mapping):
        raise InputError(f"A grid gives each name a list of values, and {grid!r} does not.")
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"The grid needs a list of values for {name}, not {values!r}.")
    check_count(prod(map(len, grid.values())))
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def expand(benchmark: str, methods: Any, seeds: Any, settings: Any, grid: Any = None) -> list[Run]:
    """A run for each seed, method, set of settings and point of the grid.

    Seeds vary slowest, so that work which is cut short has whole comparisons.
    """
    methods = _list("methods", [methods] if isinstance(methods, str) else methods, str, '["er"]')
    seeds = _list("seeds", seeds, int, "[0, 1, 2]")
    variants = [settings] if isinstance(settings, dict) else settings
    variants = _list("settings", variants, dict, "{memory = 50}, or a list of such tables")
    searched = points({} if grid is None else grid)
    if twice := sorted({name for variant in variants for name in variant} & searched[0].keys()):
        raise InputError(f"{twice[0]} is in both the settings and the grid.")
    check_count(len(seeds) * len(variants) * len(searched) * len(methods))
    return [
        Run(method, benchmark, seed, variant | point)
        for seed, variant, point, method in product(seeds, variants, searched, methods)
    ]


def check_count(runs: int) -> None:
    """Refuse a grid that is surely a mistake, before any time goes into it."""
    if runs > MOST_RUNS:
        raise InputError(f"That makes {runs:,} runs, and the limit is {MOST_RUNS:,}.")


def _list(name: str, values: Any, kind: type, example: str) -> list[Any]:
    is_list = isinstance(values, list | tuple | range)
    check_count(len(values) if is_list else 0)
    if not (is_list and values and all(isinstance(value, kind) for value in values)):
        raise InputError(f"Bad {name} {values!r}: give {name} such as {example}.")
    return list(values)
