"""Settings are annotated class attributes with a default; pydantic checks their values."""

import inspect
import sys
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


LARGEST = 1e30  # float32 ends not far above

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

# These limits are far above any real use. They catch a slip before it fills the machine.
Repeats = Annotated[Count, Field(le=100_000)]
"""How many times something is done."""
Width = Annotated[Count, Field(le=65_536)]
"""The channels or units of a layer."""
WidthOrZero = Annotated[Size, Field(le=65_536)]
"""The same, where 0 leaves the layer out."""
Slots = Annotated[Size, Field(le=100_000_000)]
"""The samples that a memory holds."""


def declared(owner: type) -> dict[str, Any]:
    """The type of each setting of a class, its bases' settings included."""
    pytorchs = getattr(sys.modules.get("torch.nn"), "Module", None)  # it annotates its own flags
    return {
        name: kind
        for base in reversed(owner.__mro__)
        if base is not pytorchs
        for name, kind in inspect.get_annotations(base, eval_str=True).items()
        if name in vars(base) and name[0] != "_" and ClassVar not in (kind, get_origin(kind))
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
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
        if (limit := fault.get("ctx", {}).get("le", 0)) > 1:
            reason = f"the limit is {int(limit):,}"
        raise InputError(f"Bad setting {name}={value!r}: {reason}.") from None
    if isinstance(converted, int | float) and LARGEST < converted < float("inf"):
        raise InputError(f"Bad setting {name}={value!r}: the limit is {LARGEST:.0e}.")
    return converted
