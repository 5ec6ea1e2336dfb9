"""A Sphinx extension: tables of settings, under each method and wherever `settings-table` stands.

All of it is read from the classes. A setting with no meaning fails the build.
"""

from typing import Any

from docutils import nodes
from docutils.parsers.rst import Directive
from docutils.statemachine import StringList
from sphinx.errors import ExtensionError

from clnb.data import Options
from clnb.learners import Learner, methods
from clnb.learners.configured import Configured
from clnb.learners.describe import facts, settings_of, shared_default
from clnb.lifelong import Settings
from clnb.runtime import Runtime

OWNERS = {"benchmark": Options, "method": Configured, "runtime": Runtime, "photos": Settings}


def table(owner: type) -> list[str]:
    """The lines of reST that list a class's settings."""
    shared = owner in (Options, Configured, Runtime)
    rows = [("Setting", "Default", "Meaning")]
    for row in settings_of(owner):
        if not row.meaning or row.allowed == "any":
            raise ExtensionError(f"{owner.__name__}.{row.name} needs a type and a docstring.")
        default = shared_default(row) if shared else row.default
        rows.append((f"`{row.name}`", default, f"{row.meaning} *Allowed:* {row.allowed}."))
    lines = [".. list-table::", "   :header-rows: 1", "   :class: settings", ""]
    for setting, default, meaning in rows:
        lines += [f"   * - {setting}", f"     - {default}", f"     - {meaning}"]
    return [line.replace("`", "``") for line in lines] if len(rows) > 1 else []


def describe(method: type[Learner]) -> list[str]:
    """The lines of reST that follow a method's docstring."""
    return ["", " ".join(facts(method)).replace("`", "``"), "", *table(method), ""]


class SettingsTable(Directive):
    """`.. settings-table:: benchmark`, or another of `OWNERS`."""

    required_arguments = 1

    def run(self) -> list[Any]:
        holder = nodes.container()
        self.state.nested_parse(StringList(table(OWNERS[self.arguments[0]])), 0, holder)
        return holder.children


def _extend(app: Any, what: str, name: str, found: Any, options: Any, lines: list[str]) -> None:
    if what == "class" and found in methods().values():
        lines += describe(found)


def setup(app: Any) -> dict[str, bool]:
    """Sphinx calls this."""
    app.connect("autodoc-process-docstring", _extend)
    app.add_directive("settings-table", SettingsTable)
    return {"parallel_read_safe": True}
