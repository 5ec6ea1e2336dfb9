"""Continual learning: teaching a network new tasks without losing the old ones."""

import importlib
import os
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from clnb.extras import lazily

# ruff: noqa: F401 (these imports are for editors and type checkers)
if TYPE_CHECKING:
    from clnb import data, learners, memories, metrics, models
    from clnb.data import Batch, Benchmark, Task, load_benchmark
    from clnb.errors import Diverged, InputError
    from clnb.experiment.evaluate import confusion, evaluate
    from clnb.experiment.loop import Step
    from clnb.experiment.run import Result, run
    from clnb.experiment.storage import load, save
    from clnb.learners import Learner
    from clnb.models import calibrate

if "torch" not in sys.modules:  # it reads this once, as it loads. `threads.py` has the reason.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Each name loads on first use, so that a command starts before PyTorch has.
_HOMES = {
    "data": "Batch Benchmark Task load_benchmark",
    "errors": "Diverged InputError",
    "experiment.evaluate": "confusion evaluate",
    "experiment.loop": "Step",
    "experiment.run": "Result run",
    "experiment.storage": "load save",
    "learners": "Learner",
    "models": "calibrate",
    "plans.reproduce": "reproduce",
    "plans.tune": "tune",
    "report.referee": "compare",
}
__all__ = [*" ".join(_HOMES.values()).split(), "data", "learners", "memories", "metrics", "models"]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("clnb")
    if name[0].isalpha() and find_spec(f"clnb.{name}"):
        return importlib.import_module(f"clnb.{name}")
    return lazily(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return [*__all__, "lifelong", "report"]
