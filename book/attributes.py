"""A Sphinx extension: autodoc takes attributes and properties as they are written."""

from typing import Any

from sphinx.ext.autodoc import AttributeDocumenter

BEFORE_NAPOLEON = 400


class _Attribute(AttributeDocumenter):
    def update_annotations(self, parent: Any) -> None:
        """Copy no base's annotations into a class: a learner could not resolve them as settings."""


def _keep_colons(
    app: Any, what: str, name: str, found: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon reads what precedes a colon on the first line as a type, so a comment goes first."""
    if what in ("attribute", "data", "property") and lines:
        lines[:0] = ["..", ""]


def setup(app: Any) -> dict[str, bool]:
    """Sphinx calls this."""
    app.setup_extension("sphinx.ext.autodoc")
    app.add_autodocumenter(_Attribute, override=True)
    app.connect("autodoc-process-docstring", _keep_colons, priority=BEFORE_NAPOLEON)
    return {"parallel_read_safe": True}
