"""How well a learner did, and what it cost."""

from typing import Any

from clnb import moved
from clnb.metrics.accuracy import acc, fm, la
from clnb.metrics.flops import FlopCounter
from clnb.metrics.size import parameters, stored_bytes

__all__ = ["FlopCounter", "acc", "fm", "la", "parameters", "stored_bytes"]


def __getattr__(name: str) -> Any:
    return moved.attribute(__name__, name)
