"""Imports that wait until they are needed: an extra's packages, and our own slow modules."""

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


def lazily(package: str, homes: Mapping[str, str], name: str, extra: str = "") -> Any:
    """For a package's `__getattr__`. `homes` has each of its modules' public names."""
    for home, names in homes.items():
        if name in names.split():
            module = f"{package}.{home}"
            return getattr(require(module, extra) if extra else import_module(module), name)
    raise AttributeError(f"module {package!r} has no attribute {name!r}")
