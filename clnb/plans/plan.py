"""Plans: TOML files that list runs, and notebooks with their parameters."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clnb.data import BENCHMARKS
from clnb.data.by_path import anchored, is_path
from clnb.errors import InputError, unknown
from clnb.plans.grid import Run, check_count, expand, points
from clnb.plans.notebooks import Notebook, shipped_notebooks
from clnb.upgrade import renamed

FORMAT = 1
SHIPPED = Path(__file__).with_name("shipped")


@dataclass
class Plan:
    """A plan's runs, and the notebooks that it executes after them."""

    runs: list[Run] = field(default_factory=list)
    notebooks: list[Notebook] = field(default_factory=list)

    def add(self, other: "Plan") -> None:
        """Take in another plan. What both have is kept once."""
        check_count(sum(len(plan.runs) + len(plan.notebooks) for plan in (self, other)))
        runs: dict[str, Run] = {}
        for run in self.runs + other.runs:
            runs.setdefault(run.key, run)
        self.runs = list(runs.values())
        self.notebooks = list({n.name: n for n in self.notebooks + other.notebooks}.values())


def read_plan(plan: str | Path) -> Plan:
    """A shipped plan by its name, or a file. Every run is checked, and no data is read."""
    return _read(_find(str(plan), Path()), ())


def _find(name: str, folder: Path) -> Path:
    if name in (shipped := {file.stem: file for file in SHIPPED.glob("*.toml")}):
        return shipped[name]
    path = folder / Path(name).expanduser()
    if not path.is_file() and name.isidentifier():
        raise unknown("plan", name, shipped)
    return path


def _parse(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("It is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        slash = "\\" in str(error) or "hex value" in str(error)
        raise InputError(f"It is not TOML: {error}.{_BACKSLASHES if slash else ''}") from None


_BACKSLASHES = " Put a path with backslashes in 'single quotes', or write it with /."


def _read(file: Path, within: tuple[Path, ...]) -> Plan:
    plan, place = Plan(), ""
    try:
        if file.resolve() in within:
            raise InputError("It includes itself.")
        content = _parse(file)
        if (version := content.get("format", FORMAT)) != FORMAT:
            raise InputError(f"This clnb reads format = {FORMAT}, not {version!r}.")
        _check_names("key", content, ("format", "description", "include", "run"))
        for included in _listed(content.get("include", [])):
            plan.add(_include(included, file.parent, (*within, file.resolve())))
        for number, entry in enumerate(_listed(content.get("run", [])), 1):
            place = f", run {number}"
            plan.add(_entry(entry, file.parent))
        if not (plan.runs or plan.notebooks):
            raise InputError("It has nothing to run: add a [[run]] table.")
    except InputError as error:
        label = file.stem if file.parent == SHIPPED else file
        raise InputError(f"Plan {label}{place}: {error}") from None
    return plan


def _include(entry: Any, folder: Path, within: tuple[Path, ...]) -> Plan:
    """Another plan, whole, or cut down to some benchmarks and with other seeds and settings."""
    entry = entry if isinstance(entry, dict) else {"plan": entry}
    _check_names("key of an include:", entry, ("plan", "only", "seeds", "settings"))
    plan = _read(_find(_slashes(entry.get("plan"), "An include needs a plan"), folder), within)
    if "only" in entry:
        only = list(map(str, _listed(entry["only"])))
        _check_names("benchmark of that plan:", only, {run.benchmark for run in plan.runs})
        plan = Plan([run for run in plan.runs if run.benchmark in only])
    runs = []
    for run in plan.runs:
        seeds, settings = entry.get("seeds", [run.seed]), entry.get("settings", {})
        for other in expand(run.benchmark, run.method, seeds, settings):
            runs.append(replace(other, settings=run.settings | _anchored(other, folder).settings))
        check_count(len(runs))
    return Plan(runs, plan.notebooks)


def _entry(entry: Any, folder: Path) -> Plan:
    if not isinstance(entry, dict):
        raise InputError("Each run is a table that starts with the line [[run]].")
    given = dict(entry)
    name = _slashes(given.pop("notebook", None), 'It needs a line such as notebook = "svhn"')
    grid, shipped = given.pop("grid", {}), shipped_notebooks()
    if is_path(name):
        name = anchored(name, folder)
    if name in BENCHMARKS or is_path(name):
        _check_names("parameter", given, ("methods", "seeds", "settings", "grid"))
        if "methods" not in given:
            raise InputError('It needs a line such as methods = ["er", "ctn"].')
        runs = expand(
            name, given["methods"], given.get("seeds", [0]), given.get("settings", {}), grid
        )
        return Plan([_anchored(run, folder) for run in runs])
    if not name.endswith(".ipynb") and name not in shipped:
        raise unknown("notebook", name, {*BENCHMARKS, *shipped})
    path = shipped.get(name) or (folder / Path(name).expanduser()).resolve()
    return Plan([], Notebook.checked(path, [given | point for point in points(grid)]))


def _anchored(run: Run, folder: Path) -> Run:
    """A run whose `file.py:Name` paths, which count from the plan's folder, work anywhere."""

    def anchor(value: Any) -> Any:
        in_a_file = isinstance(value, str) and ".py:" in value
        return anchored(_slashes(value, ""), folder) if in_a_file else value

    settings = {name: anchor(value) for name, value in renamed(run.settings).items()}
    if isinstance(weights := settings.get("backbone_weights"), str) and weights != "null":
        settings["backbone_weights"] = str((folder / Path(weights).expanduser()).resolve())
    return replace(run, method=anchor(run.method), settings=settings)


def _slashes(path: Any, missing: str) -> str:
    if not isinstance(path, str):
        raise InputError(f"{missing}.")
    if any(character < " " for character in path):  # "my\new.py" holds a line break
        raise InputError(f"TOML read an escape in {path!r}.{_BACKSLASHES}")
    return path.replace("\\", "/")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_names(kind: str, names: Any, known: Any) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
