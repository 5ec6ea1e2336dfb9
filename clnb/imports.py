"""Finding a user's class or function from `file.py:Name` or `package.module:Name`."""

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from clnb.errors import InputError, unknown


def import_object(path: str) -> Any:
    """Run the module that `path` names and return the object after its colon."""
    source, _, name = path.rpartition(":")
    try:
        module = _run_file(source) if source.endswith(".py") else importlib.import_module(source)
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"Cannot import {source!r}: {type(error).__name__}: {error}") from error
    if not hasattr(module, name):
        raise unknown(f"name in {source}:", name, (n for n in vars(module) if n[0] != "_"))
    return getattr(module, name)


def _run_file(source: str) -> ModuleType:
    file = Path(source).expanduser().resolve(strict=True)
    name = f"clnb_user_{file.stem}_{zlib.crc32(bytes(file)):x}"  # two folders may have a mine.py
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # so that it can import its neighbours
    # A cached .pyc is trusted by size and second, so it can hide a quick edit.
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
