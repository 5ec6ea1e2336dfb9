"""Imports that wait until they are needed: an extra's packages, and our own slow modules."""

import gc
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from clnb.errors import InputError


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module} ({error}). Install clnb with its `{extra}` extra: "
            f"pip install '.[{extra}]' in a checkout."
        ) from None


def load_pytorch(trains: bool = True) -> None:
    """For a process of our own: import PyTorch, and keep the garbage collector off its objects.

    Walking them again and again takes over a third of a short command. Whatever else exists by then
    is never collected either, so this is not for a user's process.
    """
    if "torch" not in sys.modules:
        gc.disable()
        import_module("torch._dynamo" if trains else "torch")  # the first optimiser needs that
        gc.freeze()
        gc.enable()


def lazily(package: str, homes: Mapping[str, str], name: str, extra: str = "") -> Any:
    """For a package's `__getattr__`. `homes` has each of its modules' public names."""
    for home, names in homes.items():
        if name in names.split():
            module = f"{package}.{home}"
            return getattr(require(module, extra) if extra else import_module(module), name)
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
