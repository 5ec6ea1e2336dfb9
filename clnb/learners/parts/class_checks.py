"""Mistakes in a user's method that would otherwise give a wrong number in silence."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from inspect import get_annotations, isfunction
from typing import Any

import torch

from clnb.data import BENCHMARKS, Options
from clnb.errors import InputError, unknown
from clnb.settings import declared

_EVERY_LEARNER_HOLDS = {"net", "optimizer", "protocol", "rng", "runtime", "seed", "settings"}
_EVERY_LEARNER_HOLDS |= {"specs", "training"}


def check_class(method: type, kinds: Mapping[str, Any], benchmark: str) -> None:
    """Check the names of a class's settings and of its `defaults`."""
    for name in kinds:
        first = next(base for base in reversed(method.__mro__) if name in vars(base))
        was_code = callable(vars(first)[name]) and name not in get_annotations(first)
        if name in _EVERY_LEARNER_HOLDS or was_code:
            raise InputError(
                f"{method.__name__} has a setting named {name}, which would replace the learner's "
                f"own {name}. Give the setting another name."
            )
        if isfunction(getattr(method, name)) and "Callable" not in str(kinds[name]):
            raise InputError(
                f"{method.__name__}.{name} is a function, and {name} is one of its settings. "
                "Give the function another name."
            )
    for base in method.__mro__:
        for where, values in vars(base).get("defaults", {}).items():
            place = f"{base.__name__}.defaults"
            if not isinstance(values, Mapping):
                raise InputError(f"{place} has settings under a benchmark: {{'online': {{...}}}}.")
            for name in values.keys() - kinds:
                if name in declared(Options):
                    raise InputError(
                        f"{place} has {name}, which is the benchmark's: pass it to run."
                    )
                raise not_a_setting(method, name, kinds, f"setting in {place}:")
            known = [*BENCHMARKS, "online", "epochs", "own", "own mlp", "pretrained", benchmark]
            if where not in known and (near := get_close_matches(where, known, 1, 0.85)):
                warnings.warn(f"{place} names {where!r}. Did you mean {near[0]!r}?", stacklevel=4)


def not_a_setting(method: type, name: str, known: Any, what: str = "setting") -> InputError:
    """The error for an unknown name, which may be an attribute that lacks its annotation."""
    value = getattr(method, name, None)
    annotated = any(name in get_annotations(base) for base in method.__mro__)
    if annotated or callable(value) or not hasattr(method, name):
        return unknown(what, name, known)
    return InputError(
        f"{method.__name__}.{name} is not a setting until you annotate it: "
        f"`{name}: {type(value).__name__} = {value!r}`."
    )


def refuse_early_optimiser(learner: torch.nn.Module) -> None:
    """An optimiser that `build` made would never be used."""
    if "optimizer" in vars(learner):
        raise InputError(
            f"{type(learner).__name__}.build makes self.optimizer, and each task replaces it. "
            "Override make_optimizer, or set optimiser=."
        )


def guard_optimisers(learner: torch.nn.Module) -> None:
    """Make each of the learner's optimisers refuse a step on weights that `grow` has replaced."""
    for value in vars(learner).values():
        if isinstance(value, torch.optim.Optimizer) and not hasattr(value, "_guarded"):
            vars(value)["_guarded"] = value.register_step_pre_hook(_refuse_outgrown)


def _refuse_outgrown(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    if any(hasattr(p, "outgrown") for group in optimizer.param_groups for p in group["params"]):
        raise InputError(
            "This optimiser was made before the task's head, so it would not train it: `grow` "
            "replaces the heads' parameters. Make it in begin_task, or override make_optimizer."
        )
