"""Settings are annotated class attributes with a default; pydantic checks their values."""

import inspect
from collections.abc import Mapping
from functools import cache
from types import NoneType
from typing import Annotated, Any, ClassVar, get_args, get_origin

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from clnb.errors import InputError, unknown


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


_Int = Annotated[int, BeforeValidator(_number)]
_Float = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]

Count = Annotated[_Int, Field(ge=1)]
"""A whole number from 1."""
Size = Annotated[_Int, Field(ge=0)]
"""A whole number from 0."""
Rate = Annotated[_Float, Field(gt=0)]
"""A number above 0."""
Strength = Annotated[_Float, Field(ge=0)]
"""A number from 0, where 0 switches a term off."""
Share = Annotated[_Float, Field(ge=0, le=1)]
"""A number from 0 to 1."""


LIMITS = {
    **dict.fromkeys(["epochs", "pretrain_epochs", "passes", "updates", "trials", "shift"], 100_000),
    **dict.fromkeys(["embedding", "rank", "new_units", "new_filters", "alpha", "beta"], 65_536),
    "memory": 100_000_000,
    **dict.fromkeys(["units", "router_units"], 40_000),
    "image_size": 1_024,
    "chunk": 10_000_000,
    "parallel": 1_000,
    "threads": 1_024,
    "width": 1_000,
    "adapter_width": 1_000,
}
"""The most that each of these may be. They are far above any real use, and catch slips."""
LARGEST = 1e30
"""The most that any other rate or strength may be: float32 ends not far above."""


def taken_names(owner: type) -> set[str]:
    """Names that have become settings since a class gave them to a method, or to a placeholder."""
    taken = set()
    for base in owner.__mro__:
        for name, earlier in vars(base).get("added_settings", {}).items():
            value = getattr(owner, name)
            placeholder = value is None and isinstance(earlier, bool)
            home = next(each for each in owner.__mro__ if name in vars(each))
            if callable(value) or (placeholder and name not in inspect.get_annotations(home)):
                taken.add(name)
    return taken


def declared(owner: type) -> dict[str, Any]:
    """The type of each setting of a class, its bases' settings included."""
    taken = taken_names(owner)
    return {
        name: kind
        for base in reversed(owner.__mro__)
        if not base.__module__.startswith("torch.")
        for name, kind in inspect.get_annotations(base, eval_str=True).items()
        if name in vars(base)
        and name not in taken
        and name[0] != "_"
        and ClassVar not in (kind, get_origin(kind))
    }


def checked(kinds: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` converted to their declared types. Unknown names and bad values are errors."""
    for name in values:
        if name not in kinds:
            raise unknown("setting", name, kinds)
    return {name: _convert(name, kinds[name], value) for name, value in values.items()}


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _convert(name: str, kind: Any, value: Any) -> Any:
    try:  # TOML has no null, so a plan spells it out
        spelt = isinstance(value, str) and value == "null" and NoneType in get_args(kind)
        converted = _adapter(kind).validate_python(None if spelt else value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise InputError(f"Bad setting {name}={value!r}: {reason}.") from None
    limit = LIMITS.get(name, LARGEST)
    if kind in (Count, Size, Rate, Strength, Count | None) and (converted or 0) > limit:
        raise InputError(f"Bad setting {name}={value!r}: the limit is {limit:,}.")
    return converted
