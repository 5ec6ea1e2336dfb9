"""`clnb list`."""

import inspect
import textwrap
from typing import Any

from clnb import summaries


def add_commands(commands: Any) -> None:
    """Add this file's commands to the parser."""
    command = commands.add_parser("list", help="show what can be run, or a method's settings")
    command.set_defaults(call=_list)
    command.add_argument("method", nargs="?", help="a method's name, or my_file.py:Mine")


def _list(method: str | None) -> None:
    if method:
        print(_about(method).replace("`", ""))
        return
    sections = {
        "Methods": summaries.methods(),
        "Benchmarks": summaries.BENCHMARKS,
        "Plans": summaries.plans(),
    }
    for title, entries in sections.items():
        print(title, *(f"  {name:<21}{summary}" for name, summary in entries.items()), sep="\n")


def _about(name: str) -> str:
    # These load PyTorch, which the plain list has no need of.
    from clnb.data import Options
    from clnb.learners import describe, find_method
    from clnb.learners.configured import Configured

    method = find_method(name)
    own = describe.settings_of(method)
    groups = {"Its settings": own, "Of every method": describe.settings_of(Configured)}
    groups["Of the benchmark"] = describe.settings_of(Options)
    lines = [inspect.cleandoc(method.__doc__ or name), "", *describe.facts(method)]
    for title, rows in groups.items():
        lines += ["", title]
        for row in (r for r in rows if rows is own or r.name not in {o.name for o in own}):
            default = row.default if rows is own else describe.shared_default(row)
            text = f"{row.meaning} Allowed: {row.allowed}. Default: {default}.".strip()
            lines += [f"  {row.name}", textwrap.indent(textwrap.fill(text, 90), " " * 6)]
    return "\n".join(lines)
