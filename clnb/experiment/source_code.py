"""What Python can tell of a user's code: whose it is, its text, and the variables that it reads."""

import ast
import inspect
import linecache
import site
import sys
import sysconfig
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from tokenize import TokenError
from types import CodeType, FunctionType, ModuleType
from typing import Any

_CLNB = Path(__file__).parents[1]
_INSTALLED = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
_STARTED = time.time()


def in_clnb(value: Any) -> bool:
    """Whether a class, a function or a module is part of this library."""
    return bool(file := file_of(value)) and Path(str(file)).is_relative_to(_CLNB)


def is_own(value: Any) -> bool:
    """Whether the user wrote a class, a function or a module, and did not install it."""
    if (module := inspect.getmodule(value)) in (None, sys.modules["__main__"]):
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not in_clnb(module) and not str(file).startswith(tuple(_INSTALLED))


def file_of(value: Any) -> str | None:
    """The imported file that holds it. A notebook or the running script is not one."""
    module = inspect.getmodule(value)
    file = getattr(module, "__file__", None) or ""
    imported = module is not sys.modules["__main__"] and file.endswith(".py")
    return file if imported and Path(file).is_file() else None


def text_of(file: str) -> str:
    """A file's code as it is now."""
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


def imported_by(module: ModuleType, tree: ast.Module) -> Iterator[ModuleType]:
    """The user's files that a module imports."""
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            home = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [home, *(f"{home}.{alias.name}" for alias in node.names)]
        found = filter(None, map(sys.modules.get, names))
        yield from (other for other in found if file_of(other) and is_own(other))


def reassigned(module: ModuleType, tree: ast.Module) -> Iterator[tuple[str, Any]]:
    """The constants of a module that no longer have the value that its file gives them."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    logs = {name for function in functions for name in _logged_to(function, vars(module))}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                with suppress(ValueError, TypeError, KeyError):
                    written = ast.literal_eval(value)  # type: ignore[arg-type]
                    if name not in logs and repr(written) != repr(vars(module)[name]):
                        yield name, vars(module)[name]


@cache
def syntax(code: CodeType) -> ast.stmt | None:
    """A function's source, unless it is a lambda, was never kept, or may have been edited."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    with suppress(OSError, SyntaxError, TokenError, IndexError):
        edited = code.co_filename == script and Path(code.co_filename).stat().st_mtime > _STARTED
        tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        if getattr(tree, "name", None) == code.co_name and not edited:
            return tree
    return None


def variables_read(function: FunctionType) -> dict[str, Any]:
    """The globals and enclosed variables that a function uses, less those that it only logs to."""
    code, names = function.__code__, sorted(set(_names(function.__code__)))
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            found[name] = cell.cell_contents
    if tree := syntax(code):
        uses = Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        uses -= Counter(_logged_to(tree, found))
        found = {name: value for name, value in found.items() if name in uses}
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and is_own(module):
            found |= {f"{name}.{n}": vars(module)[n] for n in names if n in vars(module)}
    return found


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, CodeType) else ()


def _logged_to(tree: ast.AST, variables: dict[str, Any]) -> Iterator[str]:
    """A variable's name for each statement that writes to it and takes nothing from it."""
    for node in ast.walk(tree):
        match node:
            case (
                ast.Expr(ast.Call(ast.Attribute(place, "append" | "extend" | "add" | "update")))
                | ast.Assign([place])
                | ast.AugAssign(place)
            ):
                while isinstance(place, ast.Subscript):
                    place = place.value
                name = getattr(place, "id", "")
                if isinstance(variables.get(name), list | dict | set | int | float | None):
                    yield name
