"""A hash of what a user brings to a run: classes, functions, networks and their weights."""

import ast
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from clnb.data.samples import fingerprint
from clnb.experiment import source_code
from clnb.imports import import_object
from clnb.models.backbones import is_pretrained
from clnb.models.own import HOOKS, own_module
from clnb.models.pretrained import read_weights

_BOOKKEEPING = frozenset(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}

Seen = dict[int | str, Any]
"""What has been described already: objects by their `id`, and files by their path."""


def own_code(method: type, settings: dict[str, Any], rules: dict[str, Any]) -> str | None:
    """The hash for a run's identity, or `None` if all of the run is the library's.

    `rules` are those of a user's benchmark that neither its settings nor its pixels show.
    """
    seen: Seen = {}
    parts = [] if source_code.in_clnb(method) else list(_code(method, seen, always=True))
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
    """The hash of the one file that holds a class."""
    file = source_code.file_of(method)
    return fingerprint(source_code.text_of(file)) if file else None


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
    elif isinstance(value, property | cached_property):
        parts = [value.fget if isinstance(value, property) else value.func]
    elif isinstance(value, nn.Module):
        parts = [{name: part for name, part in vars(value).items() if name not in _BOOKKEEPING}]
        parts += [hook for kind in HOOKS for hook in vars(value)[kind].values()]
    elif hasattr(value, "__dict__") and (is_dataclass(value) or source_code.is_own(type(value))):
        parts = [vars(value)]
    elif hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):
        parts = [value.__wrapped__]
    else:
        parts = _pickled_state(value)
    for part in parts:
        yield from _describe(part, seen)


def _pickled_state(value: Any) -> list[Any]:
    """What a pickle would hold of an object. One that has none is a handle, such as a file's."""
    with suppress(Exception):  # pickling may raise anything
        pickle.dumps(value)
        state = value.__reduce_ex__(4)
        parts = [state] if isinstance(state, str) else state
        return [list(part) if isinstance(part, Iterator) else part for part in parts]
    return []


def _code(value: Any, seen: Seen, always: bool = False) -> Iterator[str]:
    """An imported file is known by its text, and other code by its source and what that reads."""
    if not (always or source_code.is_own(value)):
        yield getattr(value, "__qualname__", value.__name__)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value
    if source_code.file_of(value) and (module := inspect.getmodule(value)):
        yield from _file(module, seen)
        if value is module or getattr(module, value.__qualname__, None) is value:
            return
    for name, part in _parts_of_code(value).items():
        # Each part is described in full, so that it shows which of two known objects a name holds.
        yield fingerprint(name, repr(list(_describe(part, dict(seen)))))


def _parts_of_code(value: Any) -> dict[str, Any]:
    if isinstance(value, type):
        members = vars(value).items()
        own = {n: v for n, v in members if not n.startswith("__") or isinstance(v, FunctionType)}
        return {"__bases__": value.__bases__} | own
    if not isinstance(value, FunctionType):
        return {}
    if getattr(inspect.unwrap(value), "__globals__", None) is not value.__globals__:
        return vars(value)  # it wraps a function, whose source names the imported decorator
    tree = source_code.syntax(value.__code__)
    code = ast.unparse(tree) if tree else value.__code__
    given = [code, value.__defaults__, value.__kwdefaults__, vars(value)]
    return {"__code__": given} | source_code.variables_read(value)


def _file(module: Any, seen: Seen) -> Iterator[str]:
    """A file's text and what was assigned over it, then the user's files that it imports."""
    if module.__file__ in seen:
        return
    seen[module.__file__] = module
    yield (text := source_code.text_of(module.__file__))
    tree = ast.parse(text)
    for assignment in source_code.reassigned(module, tree):
        yield from _describe(assignment, seen)
    for imported in source_code.imported_by(module, tree):
        yield from _file(imported, seen)
