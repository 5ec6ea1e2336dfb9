"""The state of a learner that `state_dict` would miss."""

from collections import deque
from collections.abc import Container, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from torch import Tensor, nn

from clnb.data import Batch
from clnb.models.own import checksum

_PYTORCHS_OWN = frozenset(vars(nn.Module()))


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) in (str, int) and _is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def plain_attributes(module: nn.Module, skip: Container[str]) -> dict[str, Any]:
    """A copy of the attributes that hold numbers and strings, alone or in lists and dicts."""
    return {
        name: deepcopy(value)
        for name, value in vars(module).items()
        if name not in _PYTORCHS_OWN and name not in skip and _is_plain(value)
    }


def restore_attributes(module: nn.Module, state: dict[str, Any]) -> None:
    """Put back what `plain_attributes` took."""
    vars(module).update(deepcopy(state))


def unregistered(module: nn.Module) -> Iterator[str]:
    """The attributes that hold tensors or arrays which `state_dict` leaves out."""
    known = {id(part) for part in (*module.modules(), *module.parameters(), *module.buffers())}

    def hides_state(value: Any) -> bool:
        if isinstance(value, dict):
            return any(map(hides_state, value.values()))
        if isinstance(value, list | tuple | set | deque):
            return any(map(hides_state, value))
        return isinstance(value, Tensor | np.ndarray | Batch | nn.Module) and id(value) not in known

    for path, part in module.named_modules():
        for name, value in vars(part).items():
            given = part is module and name in ("settings", "backbone")
            if name in vars(part).get("_constants", ()):  # the user's own code makes it again
                given = (
                    isinstance(value, Tensor) and checksum(value) == vars(part)["_constants"][name]
                )
            if name not in _PYTORCHS_OWN and not given and hides_state(value):
                yield f"{path}.{name}".lstrip(".")
