"""Finding a method: by its name, by its path, or as the class itself."""

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from clnb.errors import InputError, unknown
from clnb.imports import import_object
from clnb.learners.base import Learner


@cache
def methods() -> dict[str, type[Learner]]:
    """The library's methods: every class under this folder that sets `name`."""
    files = pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}.")
    modules = [importlib.import_module(file.name) for file in files]
    return {
        found.name: found
        for module in modules
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, Learner) and "name" in vars(found)
    }


def find_method(method: str | type[Learner]) -> type[Learner]:
    """The class for a name such as `"ctn"`, or a path such as `"my_file.py:Mine"`."""
    found = method
    if isinstance(method, str):
        if ":" not in method and method not in methods():
            raise unknown("method", method, methods())
        found = import_object(method) if ":" in method else methods()[method]
    if not (isinstance(found, type) and issubclass(found, Learner)):
        named = method if isinstance(method, str) else f"this {type(method).__name__}"
        raise InputError(f"A method is a subclass of clnb.Learner, and {named} is not.")
    return found


def method_name(method: type[Learner]) -> str:
    """The name in records and tables: the class's own `name`, or else what the class is called."""
    return vars(method).get("name", method.__name__)
