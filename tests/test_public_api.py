"""Each folder imports only from those above it, and the notebooks only what is documented."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["data", "models", "memories", "metrics", "fast", "learners", "experiment", "plans"]
FOLDERS += ["lifelong", "report", "book", "cli"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_above_it(folder):
    below = {f"clnb.{name}" for name in FOLDERS[FOLDERS.index(folder) + 1 :]}
    for file in (ROOT / "clnb" / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = {".".join(f"{node.module}.{n.name}".split(".")[:2]) for n in node.names}
                assert not names & below, file


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "clnb").rglob("*.py")
    }
    graph = TopologicalSorter()
    for module in files.keys() - {"clnb", "clnb.lifelong"}:  # these two only pass names on
        for node in ast.walk(ast.parse(files[module].read_text("utf-8"))):
            for name in node.names if isinstance(node, ast.ImportFrom) else ():
                inner = f"{node.module}.{name.name}"
                graph.add(module, inner if inner in files else node.module)
    graph.prepare()  # raises CycleError


def test_the_notebooks_import_only_from_documented_modules():
    documented = set(re.findall(r"clnb[\w.]*", (ROOT / "book/reference/api.md").read_text("utf-8")))
    for path in ROOT.glob("notebooks/*.ipynb"):
        code = "\n".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code")
        for module, names in re.findall(r"^from (clnb\S*) import ([\w, ]+)", code, re.MULTILINE):
            parts = {f"{module}.{name.split()[0]}" for name in names.split(", ")}
            assert module in documented or parts <= documented, (path.name, module)
