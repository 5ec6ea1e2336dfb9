"""The values that a search may try for a setting."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Around:
    """From the default divided by `factor` to the default times `factor`, evenly in the log."""

    factor: float


Range = Around | tuple[float, float] | list[Any] | None
"""Around the default, between two bounds evenly in the log, or one of a list."""


def pick(choices: Range, default: Any, place: float) -> Any:
    """The value at a `place` from 0 to 1 in a range. Numbers get two significant digits."""
    if choices is None:
        return default
    if isinstance(choices, list):
        return choices[int(place * len(choices))]
    if isinstance(choices, Around):
        value = default * choices.factor ** (2 * place - 1)
    else:
        value = choices[0] * (choices[1] / choices[0]) ** place
    whole = isinstance(choices, tuple) and all(isinstance(bound, int) for bound in choices)
    return round(value) if whole else float(f"{value:.2g}")
