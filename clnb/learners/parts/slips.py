"""Slips in a user's method that would otherwise give a wrong number in silence."""

import warnings
from collections.abc import Container, Mapping
from difflib import get_close_matches
from typing import Any

import torch

from clnb.data import BENCHMARKS, Options
from clnb.errors import InputError, unknown
from clnb.settings import declared

# What every learner holds or calls, besides the methods that clnb's own classes define.
_TAKEN = {"net", "optimizer", "protocol", "rng", "runtime", "seed", "settings", "specs", "training"}
_TAKEN |= {"train", "eval", "to", "parameters", "modules", "buffers", "children", "state_dict"}


class NoObserve(InputError, NotImplementedError):
    """A method that says nothing of how it learns."""


def check_class(method: type, kinds: Mapping[str, Any], benchmark: str) -> None:
    """Check the names of a class's settings and of its `defaults`."""
    ours = [base for base in method.__mro__ if base.__module__.startswith("clnb.")]
    for name in kinds:
        if name in _TAKEN or any(callable(vars(base).get(name)) for base in ours):
            raise InputError(
                f"{method.__name__} has a setting named {name}, which would replace the learner's "
                f"own {name}. Give the setting another name."
            )
    for base in (base for base in method.__mro__ if base not in ours):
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
            known = [*BENCHMARKS, "online", "epochs", "pretrained", benchmark]
            if where not in known and (near := get_close_matches(where, known, 1, 0.85)):
                warnings.warn(f"{place} names {where!r}. Did you mean {near[0]!r}?", stacklevel=4)


def not_a_setting(method: type, name: str, known: Any, what: str = "setting") -> InputError:
    """The error for an unknown name, which may be an attribute that lacks its annotation."""
    own: Container[str] = {
        attribute
        for base in method.__mro__
        if not base.__module__.startswith(("clnb.", "torch."))
        for attribute, value in vars(base).items()
        if not callable(value)
    }
    if name not in own:
        return unknown(what, name, known)
    value = getattr(method, name)
    return InputError(
        f"{method.__name__}.{name} is not a setting until you annotate it: "
        f"`{name}: {type(value).__name__} = {value!r}`."
    )


def warn_of_no_capture(method: type) -> None:
    """For a method that has learned a task with `capture=true`, and recorded no graph."""
    message = f"capture=true does nothing for {method.__name__}: its step is no tensor_step."
    warnings.warn(message, stacklevel=3)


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
