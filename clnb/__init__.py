"""Continual learning: teaching a network new tasks without losing the old ones."""

import importlib
import sys
from importlib.metadata import version
from typing import Any

from clnb import data, learners, memories, metrics, models, moved
from clnb.data import Batch, Benchmark, Task, load_benchmark
from clnb.errors import Diverged, InputError
from clnb.experiment.evaluate import evaluate
from clnb.experiment.loop import Step
from clnb.experiment.run import Result, run
from clnb.experiment.storage import load, save
from clnb.learners import Learner
from clnb.models import calibrate

sys.meta_path.insert(0, moved.Finder())

__version__ = version("clnb")
__all__ = [
    "Batch",
    "Benchmark",
    "Diverged",
    "InputError",
    "Learner",
    "Result",
    "Step",
    "Task",
    "calibrate",
    "data",
    "evaluate",
    "learners",
    "load",
    "load_benchmark",
    "memories",
    "metrics",
    "models",
    "run",
    "save",
]


def __getattr__(name: str) -> Any:
    """These load on first use, so that `import clnb` needs no plotting or notebook package."""
    if name in ("report", "lifelong"):
        return importlib.import_module(f"clnb.{name}")
    if name in ("tune", "reproduce"):
        return getattr(importlib.import_module(f"clnb.plans.{name}"), name)
    return moved.attribute(__name__, name)
