"""What a release made public keeps working, and each folder imports only from those above it.

`released_api.json` gives each name's parameters: `=` marks a default, and `!` a keyword-only one.
"""

import ast
import inspect
import json
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import nbformat
import pytest

import clnb
from clnb import moved
from clnb.settings import declared

ROOT = Path(__file__).parents[1]
RELEASED = json.loads(Path(__file__).with_name("released_api.json").read_text())
FOLDERS = ["data", "models", "memories", "metrics", "learners", "fast", "experiment", "plans"]
FOLDERS += ["lifelong", "report", "book", "cli"]


def parameters(thing):
    return [
        {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        + p.name
        + "=" * (p.default is not p.empty)
        + "!" * (p.kind == p.KEYWORD_ONLY)
        for p in inspect.signature(thing).parameters.values()
    ]


def test_every_released_name_takes_its_released_arguments():
    for path, released in RELEASED["names"].items():
        module, (name, *within) = path.split(":")[0], path.split(":")[1].split(".")
        exec(f"from {module} import {name}", scope := {})
        found = reduce(getattr, within, scope[name])
        if released is None:
            continue
        then, now = released.split(), parameters(found)
        by_place = [p.rstrip("=") for p in then if p[0] != "*" and p[-1] != "!"]
        assert [p.rstrip("=") for p in now[: len(by_place)]] == by_place, path
        assert all(p in now or p.rstrip("!") + "=" + "!" * (p[-1] == "!") in now for p in then), (
            path
        )
        assert all("=" in p or p[0] == "*" for p in now if p not in then), path


def test_every_released_method_keeps_its_settings():
    for name, settings in RELEASED["settings"].items():
        assert set(settings.split()) <= declared(clnb.learners.find_method(name)).keys(), name


def test_an_old_path_is_the_new_module_itself():
    for old, new in moved.MODULES.items():
        if "avalanche" not in old:
            __import__(old)
            assert sys.modules[old] is sys.modules[new]
    assert clnb.learners.er.ER is clnb.learners.ER
    assert inspect.isfunction(sys.modules["clnb.report.papers"].beside)


def test_an_old_path_runs_as_a_program(tmp_path):
    command = [sys.executable, "-m", "clnb.experiment.execute", str(tmp_path / "none.ipynb")]
    assert "Executing" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    below = {f"clnb.{name}" for name in FOLDERS[FOLDERS.index(folder) + 1 :]}
    for file in (ROOT / "clnb" / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = {".".join(f"{node.module}.{n.name}".split(".")[:2]) for n in node.names}
                assert not names & below and node.module not in moved.MODULES, file


def test_the_notebooks_import_only_from_documented_modules():
    documented = set(re.findall(r"clnb[\w.]*", (ROOT / "book/reference/api.md").read_text("utf-8")))
    for path in ROOT.glob("notebooks/*.ipynb"):
        code = "\n".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code")
        for module, names in re.findall(r"^from (clnb\S*) import ([\w, ]+)", code, re.MULTILINE):
            parts = {f"{module}.{name.split()[0]}" for name in names.split(", ")}
            assert module in documented or parts <= documented, (path.name, module)
            assert not ({module} | parts) & moved.MODULES.keys(), (path.name, module)
