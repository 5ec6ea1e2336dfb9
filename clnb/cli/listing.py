"""`clnb list`."""

import argparse
from typing import Any

from clnb import summaries


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    commands.add_parser("list", help="show what can be run").set_defaults(call=_list)


def _list(arguments: argparse.Namespace) -> None:
    sections = {
        "Methods": summaries.methods(),
        "Benchmarks": summaries.BENCHMARKS,
        "Plans": summaries.plans(),
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<21}{summary}" for name, summary in entries.items()), sep="\n")
