"""The `Learner` base class, and a folder for each family of methods."""

from typing import Any

from clnb.learners.base import Learner
from clnb.learners.parts.averaging import WeightAverage
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.registry import find_method, method_name, methods

__all__ = ["Learner", "WeightAverage", "find_method", "method_name", "methods", "tensor_step"]


def __getattr__(name: str) -> Any:
    """Every method's class is an attribute, such as `clnb.learners.CTN`."""
    for method in methods().values() if name[0].isupper() else ():
        if method.__name__ == name:
            return method
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
