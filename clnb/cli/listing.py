"""`clnb list`."""

import argparse
import inspect
from typing import Any

import clnb
from clnb.plans.plan import shipped_plans


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    commands.add_parser("list", help="show what can be run").set_defaults(call=_list)


def _list(arguments: argparse.Namespace) -> None:
    methods = clnb.learners.methods()
    sections = {
        "Methods": {
            n: (inspect.getdoc(m) or "").split("\n")[0] for n, m in sorted(methods.items())
        },
        "Benchmarks": {name: recipe.summary for name, recipe in clnb.data.BENCHMARKS.items()},
        "Plans": shipped_plans(),
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<21}{summary}" for name, summary in entries.items()), sep="\n")
