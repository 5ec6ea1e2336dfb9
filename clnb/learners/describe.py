"""Each setting's meaning, allowed values and default, read from the class that declares it.

`clnb list METHOD` and the book's reference both print this, so neither can disagree with the code.
"""

import ast
import inspect
import json
import textwrap
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from clnb.data import BENCHMARKS
from clnb.learners.base import Learner
from clnb.learners.configured import Configured
from clnb.settings import declared

PLACES = {"online": "in one pass", "epochs": "over many epochs", "pretrained": "when pretrained"}
PLACES |= {"own": "on your own data", "own mlp": "on your own data with an MLP"}


class Setting(NamedTuple):
    """One row of the reference. Code is in backticks."""

    name: str
    default: str
    allowed: str
    meaning: str


def settings_of(owner: type) -> list[Setting]:
    """A class's settings. A method's are its own, and the shared ones with another default."""
    kinds, shared = declared(owner), declared(Configured)
    return [
        Setting(name, default, allowed(kinds[name]), meaning(owner, name))
        for name in sorted(kinds, key=lambda name: owner is not Configured and name in shared)
        if (default := _default(owner, name))
    ]


def shared_default(setting: Setting) -> str:
    """A shared setting's default, which some benchmarks replace."""
    values = [recipe.protocol.defaults.get(setting.name) for recipe in BENCHMARKS.values()]
    if None not in values:
        return "the benchmark's"
    unless = ", unless the benchmark has its own" if set(map(repr, values)) != {"None"} else ""
    found_at_run_time = {
        "device": "the best one present",
        "threads": "PyTorch's choice",
        "channels_last": "`true` on the CPU",
    }
    return found_at_run_time.get(setting.name, setting.default + unless)


def facts(method: type[Learner]) -> list[str]:
    """What a method supports, and what a comparison tunes."""
    scenarios = dict.fromkeys([*method.scenarios, *filter(method.supports, ["domain"])])
    found = [f"Scenarios: {_listed(scenarios)}."]
    if method.backbones:
        found.append(f"Backbones: {_listed(method.backbones)}.")
    if not method._needs_boundaries({name: getattr(method, name) for name in declared(method)}):
        found.append("It runs with `boundaries=false` too.")
    if method.revisits:
        found.append("It reads a task's data more than once.")
    if searched := method.ranges():
        found.append(f"`clnb compare` tunes {_listed(searched)}.")
    return found


def literal(value: Any) -> str:
    """A value as `--set` takes it."""
    if isinstance(value, tuple):
        return f"`[{', '.join(f'{item:.3g}' for item in value)}]`"
    return f"`{value if isinstance(value, str) else json.dumps(value, default=str)}`"


def _listed(values: Any) -> str:
    return ", ".join(map(literal, values))


def _default(owner: type, name: str) -> str | None:
    """A default and its exceptions, or `None` if a method leaves a shared setting as it is."""
    if not issubclass(owner, Learner):
        return literal(getattr(owner, name))
    usual, exceptions = None, dict[str, str]()
    for base in reversed(owner.__mro__[: owner.__mro__.index(Configured)]):
        if name in vars(base):
            usual, exceptions = literal(vars(base)[name]), {}
        for where, values in vars(base).get("defaults", {}).items():
            exceptions |= {where: literal(values[name])} if name in values else {}
    places: dict[str, list[str]] = {}
    for where, value in exceptions.items():
        places.setdefault(value, []).append(PLACES.get(where, f"on `{where}`"))
    special = [f"{value} {', '.join(wheres)}" for value, wheres in places.items()]
    return "; ".join([usual or "the benchmark's", *special]) if special else usual


def allowed(kind: Any) -> str:
    """The values that a type admits, in words."""
    if any(getattr(part, "__origin__", 0) is Callable for part in getattr(kind, "__args__", ())):
        return "a name, a function or a module"
    try:
        return _in_words(TypeAdapter(kind).json_schema())
    except TypeError:  # a user's own type
        return getattr(kind, "__name__", "any")


def _in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(_in_words(option) for option in schema["anyOf"])
    if "enum" in schema or "const" in schema:
        return _listed(schema.get("enum") or [schema["const"]])
    if (kind := schema.get("type", "")) == "array":
        each = _in_words(schema.get("items") or schema.get("prefixItems", [{}])[0])
        return f"a list{f' of {n}' if (n := schema.get('maxItems')) else ''}, each {each}"
    words = {"boolean": "`true`, `false`", "null": "`null`", "string": "text"}
    words |= {"integer": "a whole number", "number": "a number"}
    bounds = {"ge": "from", "gt": "above", "le": "to", "lt": "below"}
    names = {"minimum": "ge", "exclusiveMinimum": "gt", "maximum": "le", "exclusiveMaximum": "lt"}
    given = {names.get(key, key): value for key, value in schema.items()}
    implied = {loose for strict, loose in (("gt", "ge"), ("lt", "le")) if strict in given}
    given = {key: value for key, value in given.items() if key not in implied}
    limits = [f"{word} {given[key]:,}" for key, word in bounds.items() if key in given]
    return " ".join([words.get(kind, "any"), *limits])


def meaning(owner: type, name: str) -> str:
    """The docstring under the nearest attribute of this name that has one."""
    return next((text for base in owner.__mro__ if (text := _notes(base).get(name))), "")


@cache
def _notes(owner: type) -> dict[str, str]:
    with suppress(OSError, TypeError):  # a class with no source
        body: Any = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
        return {
            ast.unparse(line).split()[0].rstrip(":"): " ".join(text.split())
            for line, below in pairwise(body.body)
            if isinstance(line, ast.Assign | ast.AnnAssign)
            and isinstance(below, ast.Expr)
            and isinstance(text := getattr(below.value, "value", None), str)
        }
    return {}
