"""Packages that come with an extra, imported when they are first needed."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from clnb.errors import InputError


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module} ({error}). Install clnb with its `{extra}` extra: "
            f"pip install '.[{extra}]' in a checkout."
        ) from None


@contextmanager
def needs_extra() -> Iterator[None]:
    """Turn a failed import in the block into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This part of clnb.report needs {error.name}. Install clnb with its `notebooks` "
            "extra: clnb[notebooks].",
            name=error.name,
        ) from None
