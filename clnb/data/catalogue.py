"""The benchmarks that have a name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from clnb.data import (
    by_path,
    epoch_benchmarks,
    online_benchmarks,
    shared_head_benchmarks,
    text_benchmarks,
)
from clnb.data.benchmark import Benchmark, Options
from clnb.data.protocol import Form
from clnb.data.recipe import Recipe
from clnb.errors import unknown

BENCHMARKS: dict[str, Recipe] = {
    recipe.protocol.name: recipe
    for family in (online_benchmarks, shared_head_benchmarks, epoch_benchmarks, text_benchmarks)
    for recipe in family.RECIPES
}


def find_benchmark(name: str) -> Recipe:
    """The recipe of a benchmark's name, a folder or `file.py:function`. Only those two are read."""
    if name in BENCHMARKS:
        return BENCHMARKS[name]
    if ".py:" in name:
        return by_path.of_function(name)
    if "/" in name or (name and Path(name).is_dir()):
        return by_path.of_folder(name)
    raise unknown("benchmark", name, BENCHMARKS)


def load_benchmark(
    name: str, *, seed: int = 0, device: str | torch.device = "cpu", **settings: Any
) -> Benchmark:
    """A benchmark by its name, a folder of classes or `file.py:function`.

    A named one's data is downloaded if it is missing.
    The settings are those of `clnb.data.Options`, such as `tasks`, `fraction` and `scenario`.
    """
    recipe = find_benchmark(name)
    options = Options.resolve(recipe.protocol, **settings)
    drawn_with = seed if options.data_seed is None else options.data_seed
    parts = recipe.ctn_parts if options.class_order == "ctn" and recipe.ctn_parts else recipe.parts
    return Benchmark(
        replace(recipe.protocol, form=recipe.protocol.form or Form()),
        parts(*(load() for load in recipe.sources), drawn_with, options.tuning),
        seed=seed,
        device=device,
        data_fingerprint=recipe.fingerprint(),
        drawn_with=drawn_with if recipe.seeded else None,
        shipped=name in BENCHMARKS,
        **settings,
    )
