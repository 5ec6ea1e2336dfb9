"""A hash of what a user brings to a run: classes, functions, networks and their weights."""

import ast
import dis
import hashlib
import inspect
import linecache
import site
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from importlib.util import resolve_name
from itertools import pairwise
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from clnb.data.samples import fingerprint
from clnb.imports import import_object
from clnb.models.backbones import is_pretrained
from clnb.models.own import own_module
from clnb.models.pretrained import read_weights

_INSTALLED = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
_BOOKKEEPING = frozenset(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}
_LOGGING = ("append", "extend", "add", "update", "setdefault")

Seen = dict[int | str, Any]
"""What has been described already: objects by their `id`, and files by their path."""


def own_code(method: type, settings: dict[str, Any], rules: dict[str, Any]) -> str | None:
    """The hash for a run's identity, or `None` if all of the run is the library's.

    `rules` are those of a user's benchmark that neither its settings nor its pixels show.
    """
    seen: Seen = {}
    parts = [] if _is_library(method) else list(_code(method, seen, always=True))
    for name, value in settings.items():
        if name == "backbone" and not isinstance(value, nn.Module):
            own = callable(value) or (":" in value and not is_pretrained(value))
            parts += _backbone(value, seen) if own else ()
        elif name == "backbone_weights" and value and is_pretrained(settings["backbone"]):
            parts += _describe(read_weights(Path(value).expanduser()), seen)
        elif callable(value):
            parts += _describe(value, seen)
    parts += _describe(rules, seen) if rules else ()
    return fingerprint(*parts) if parts else None


def file_hash(method: type) -> str | None:
    """The hash of the one file that holds a class, which is all that the first release kept."""
    module = inspect.getmodule(method)
    return fingerprint(next(_file(module, {}))) if _has_source(module) else None


def _backbone(make: str | Callable[..., nn.Module], seen: Seen) -> Iterator[str]:
    """The network that `make` builds, with the weights that no seed changes: those it loads."""
    make = import_object(make) if isinstance(make, str) else make
    with torch.random.fork_rng([]):
        first, second = own_module(make), own_module(make)
    for tensor, other in zip(_tensors(first), _tensors(second), strict=False):
        if not is_lazy(tensor) and not torch.equal(tensor, other):
            tensor.detach().zero_()
    yield from _describe(first, seen)
    yield from _describe(make, seen)


def _tensors(module: nn.Module) -> list[Tensor]:
    plain = (value for layer in module.modules() for value in vars(layer).values())
    return [*module.parameters(), *module.buffers(), *filter(torch.is_tensor, plain)]


def _describe(value: Any, seen: Seen) -> Iterator[str]:
    """Text that changes when `value` does, and is the same in every process."""
    if value is None or isinstance(value, int | float | str | bytes | range | PurePath):
        yield repr(value)
    elif isinstance(value, type | FunctionType | ModuleType):
        yield from _code(value, seen)
    elif id(value) not in seen:
        seen[id(value)] = value  # holding it keeps its id from being reused
        yield from _code(type(value), seen)
        yield from _contents(value, seen)


def _contents(value: Any, seen: Seen) -> Iterator[str]:
    parts: Any = ()
    if isinstance(value, Tensor) and not is_lazy(value):
        raw = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data
        parts = [str(value.dtype), *value.shape, value.requires_grad, hashlib.sha256(raw).digest()]
    elif isinstance(value, np.ndarray | np.generic):
        parts = [*value.shape, hashlib.sha256(value.tobytes()).digest()]
    elif isinstance(value, dict):
        parts = [part for item in value.items() for part in item]
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif isinstance(value, CodeType):
        parts = [value.co_code, *value.co_names, *value.co_consts]
    elif isinstance(value, partial):
        parts = [value.func, *value.args, value.keywords]
    elif isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, classmethod | staticmethod | property):
        parts = [value.fget if isinstance(value, property) else value.__func__]
    elif isinstance(value, nn.Module):
        parts = [{name: part for name, part in vars(value).items() if name not in _BOOKKEEPING}]
    elif is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace) or _is_own(value):
        parts = [getattr(value, "__dict__", {})]
    for part in parts:
        yield from _describe(part, seen)


def _code(value: Any, seen: Seen, always: bool = False) -> Iterator[str]:
    """A file's code is known by its text. A notebook has none, so its code is known by parts."""
    if not (always or _is_own(value)):
        yield getattr(value, "__qualname__", value.__name__)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value
    module = inspect.getmodule(value)
    if _has_source(module):
        yield from _file(module, seen)
        if value is module or getattr(module, value.__qualname__, None) is value:
            return
    if isinstance(value, type):
        # The library wraps `learn`, and its own code is no part of the user's.
        members = [
            (n, v.__wrapped__ if hasattr(v, "admits") else v) for n, v in vars(value).items()
        ]
        own = {n: v for n, v in members if not n.startswith("__") or isinstance(v, FunctionType)}
        yield from _describe([*value.__bases__, own], seen)
    elif isinstance(value, FunctionType):
        yield from _describe([value.__code__, value.__defaults__, value.__kwdefaults__], seen)
        yield from _describe(_values_read(value), seen)


def _file(module: Any, seen: Seen) -> Iterator[str]:
    """A file's text, then that of each of the user's files that it imports."""
    if module.__file__ in seen:
        return
    seen[module.__file__] = module
    linecache.checkcache(module.__file__)
    yield (text := "".join(linecache.getlines(module.__file__)))
    for name in _imports(text, module.__package__):
        if _has_source(imported := sys.modules.get(name)) and _is_own(imported):
            yield from _file(imported, seen)


def _imports(text: str, package: str | None) -> Iterator[str]:
    """Each name that may be a module which this source imports."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            home = resolve_name("." * node.level + (node.module or ""), package)
            yield from (home, *(f"{home}.{alias.name}" for alias in node.names))


def _values_read(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function reads, less those that it logs to."""
    scope = dict(function.__globals__)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            scope[name] = cell.cell_contents
    read, written = {}, set()
    for this, following in pairwise(_instructions(function.__code__)):
        if this.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and this.argval in scope:
            read[this.argval] = scope[this.argval]
            written |= {this.argval} if following.argval in _LOGGING else set()
        elif this.opname in ("STORE_GLOBAL", "STORE_DEREF"):
            written.add(this.argval)
    return {name: value for name, value in read.items() if name not in written}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        yield from _instructions(constant) if isinstance(constant, CodeType) else ()


def _has_source(module: ModuleType | None) -> bool:
    file = getattr(module, "__file__", None) or ""
    return module is not sys.modules["__main__"] and file.endswith(".py") and Path(file).is_file()


def _is_library(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0] in ("clnb", "torch", *sys.stdlib_module_names)


def _is_own(value: Any) -> bool:
    """Whether the user wrote it: it is neither clnb's, nor Python's, nor an installed package's."""
    if not isinstance(value, type | FunctionType | ModuleType):
        value = type(value)
    module = inspect.getmodule(value)
    file = "" if module is sys.modules["__main__"] else getattr(module, "__file__", None) or ""
    return not _is_library(value) and not file.startswith(tuple(_INSTALLED))
