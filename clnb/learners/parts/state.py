"""The state of a learner that `state_dict` would miss. It is found by walking the object."""

import random
from collections import deque
from collections.abc import Container, Iterable, Iterator
from copy import deepcopy
from dataclasses import is_dataclass
from inspect import isroutine
from io import IOBase
from logging import Logger
from threading import Thread
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from clnb.learners.configured import Configured
from clnb.models import Backbone
from clnb.models.own import checksum

_PYTORCHS_OWN = frozenset(vars(nn.Module()))
_MADE_AGAIN = {"seed", "settings", "specs", "protocol", "runtime", "_graphs", "_steps", "_monitor"}
NEVER_FROM_A_FILE = {"backbone", "backbone_weights", *_MADE_AGAIN}
CONTAINERS = dict | list | tuple | set | deque
_UNSAVED = Tensor | np.ndarray | nn.Module | np.random.Generator | np.random.RandomState
_UNSAVED |= random.Random | torch.Generator
_NO_STATE = type | ModuleType | IOBase | Logger | Thread | torch.optim.Optimizer


def plain_state(learner: Any) -> dict[str, Any]:
    """Numbers and text, alone or in containers, that a learner or one of its parts holds.

    A setting is among them only if the method has changed it.
    """
    found = {
        f"{path}{name}": _as_literal(value)
        for path, holder in _holders(learner)
        for name, value in attributes(holder).items()
        if _is_plain(value) and (path or name not in NEVER_FROM_A_FILE)
    }
    settings = learner.settings
    return {n: v for n, v in found.items() if n not in settings or v != settings[n]}


def restore_plain_state(learner: nn.Module, state: dict[str, Any]) -> None:
    """Put back what `plain_state` took."""
    holders = dict(_holders(learner))
    for key, value in deepcopy(state).items():
        path, dot, name = key.rpartition(".")
        if key in NEVER_FROM_A_FILE or (holder := holders.get(path + dot)) is None:
            continue
        current = attributes(holder).get(name)
        if isinstance(current, deque):
            value = deque(value, current.maxlen)
        elif isinstance(current, dict) and isinstance(value, dict):  # a Counter stays a Counter
            current.clear()
            current.update(value)
            continue
        object.__setattr__(holder, name, value)


def unregistered(learner: Any) -> Iterator[str]:
    """The attributes that hold tensors, arrays or generators which a save would leave out."""
    known = {id(part) for part in (*learner.modules(), *learner.parameters(), *learner.buffers())}
    known.add(id(learner.rng))
    for path, part in learner.named_modules():
        for name, value in attributes(part).items():
            given = part is learner and name in NEVER_FROM_A_FILE
            given |= isinstance(part, nn.RNNBase) and name == "_flat_weights"  # made at each pass
            if name in vars(part).get("_constants", ()):  # the user's own code makes it again
                given = isinstance(value, Tensor) and checksum(value) == part._constants[name]
            if not given and any(isinstance(i, _UNSAVED) for i in reachable([value], known)):
                yield f"{path}.{name}".lstrip(".")


def reachable(roots: Iterable[Any], but: Container[int] = (), insides: bool = True) -> list[Any]:
    """Every object that the roots are or hold, `but` those with these ids and what only they hold.

    Without `insides`, the private attributes of tools, such as a logger's queue, are left alone.
    """
    waiting, found = list(roots), dict[int, Any]()
    while waiting:
        item = waiting.pop()
        if not (isinstance(item, int | float | str | None) or id(item) in found or id(item) in but):
            found[id(item)] = item
            waiting += _inside(item, insides)
    return list(found.values())


def _inside(item: Any, insides: bool) -> list[Any]:
    if isinstance(item, CONTAINERS):
        return list(item.values() if isinstance(item, dict) else item)
    # What a backbone has besides its layers is a cache, and a learner's run is not its own.
    own = {} if isinstance(item, Backbone | Tensor) else attributes(item)
    if not isinstance(item, nn.Module):
        return [value for name, value in own.items() if insides or name[0] != "_"]
    left_out = NEVER_FROM_A_FILE if isinstance(item, Configured) else ()
    parts = [item._parameters, item._buffers, item._modules]
    return [*parts, *(value for name, value in own.items() if name not in left_out)]


def attributes(holder: Any) -> dict[str, Any]:
    """What an object holds, less PyTorch's bookkeeping. Code and open files hold nothing."""
    if isinstance(holder, _NO_STATE) or isroutine(holder):
        return {}
    slots = [name for name in getattr(type(holder), "__slots__", ()) if hasattr(holder, name)]
    held = getattr(holder, "__dict__", {}) | {name: getattr(holder, name) for name in slots}
    left_out = _PYTORCHS_OWN if isinstance(holder, nn.Module) else ()
    return {name: value for name, value in held.items() if name not in left_out}


def _holders(learner: nn.Module) -> Iterator[tuple[str, Any]]:
    """The learner, and each module or object under it that does not save itself, by its path."""
    waiting, seen = deque([("", learner)]), {id(learner)}
    while waiting:
        path, holder = waiting.popleft()
        yield path, holder
        for name, part in (attributes(holder) | getattr(holder, "_modules", {})).items():
            fixed = is_dataclass(part) and type(part).__dataclass_params__.frozen  # type: ignore[union-attr]
            saves_itself = (
                isinstance(part, nn.Module)
                and type(part).get_extra_state is not nn.Module.get_extra_state
            )
            passed = fixed or saves_itself or isinstance(part, Backbone | Tensor | CONTAINERS)
            passed |= name[0] == "_" and not isinstance(holder, nn.Module)  # a tool's insides
            if not passed and id(part) not in seen and f"{path}{name}" not in NEVER_FROM_A_FILE:
                seen.add(id(part))
                waiting.append((f"{path}{name}.", part))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, value.items()))
    if type(value) in (list, tuple, set, deque):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str) or isinstance(value, np.number)


def _as_literal(value: Any) -> Any:
    """A copy of a plain value that Python can write as a literal."""
    if isinstance(value, dict):
        return dict(map(_as_literal, value.items()))
    if isinstance(value, CONTAINERS):
        return (list if isinstance(value, deque) else type(value))(map(_as_literal, value))
    return value.item() if isinstance(value, np.number) else value
