"""A Sphinx extension: autodoc leaves the annotations of the classes that it documents alone.

It would copy each base's annotations into the class as text. A learner's settings are read from
its annotations, and that text cannot be resolved in the subclass's module.
"""

from typing import Any

from sphinx.ext.autodoc import AttributeDocumenter


class _Attribute(AttributeDocumenter):
    def update_annotations(self, parent: Any) -> None:
        pass


def setup(app: Any) -> dict[str, bool]:
    """Sphinx calls this."""
    app.setup_extension("sphinx.ext.autodoc")
    app.add_autodocumenter(_Attribute, override=True)
    return {"parallel_read_safe": True}
