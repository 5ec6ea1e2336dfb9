"""A Sphinx extension: a chapter's terms link to the glossary where they first appear.

The notebooks stay free of markup that Jupyter would show raw. A folded cell is labelled by
its title line for Colab.
"""

import re
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes

# Every page is about these, or they are everyday words too.
UNLINKED = {
    "task",
    "base",
    "head",
    "plan",
    "record",
    "scale",
    "ring",
    "online",
    "benchmark",
    "score",
}


def _terms(app: Any) -> list[str]:
    text = Path(app.srcdir, "book/reference/glossary.md").read_text("utf-8")
    return sorted(set(re.findall(r"^(\w.*)\n  \S", text, re.MULTILINE)) - UNLINKED, key=len)[::-1]


def _in_prose(text: nodes.Text) -> bool:
    holder = text.parent.parent if isinstance(text.parent, nodes.strong) else text.parent
    return type(holder) is nodes.paragraph


def _link_terms(app: Any, tree: Any) -> None:
    if not app.env.docname.startswith(("notebooks/", "book/intro", "book/choosing")):
        return
    for term in _terms(app):
        pattern = re.compile(rf"(?<![\w-]){re.escape(term)}s?(?![\w+-])", re.I * term.islower())
        for text in list(tree.findall(nodes.Text)):
            if _in_prose(text) and (found := pattern.search(str(text))):
                target = {"refdomain": "std", "reftype": "term", "reftarget": term}
                link = addnodes.pending_xref("", nodes.inline("", found[0]), **target)
                before, after = str(text)[: found.start()], str(text)[found.end() :]
                text.parent.replace(text, [nodes.Text(before), link, nodes.Text(after)])
                break


def _label_folds(app: Any, tree: Any) -> None:
    for block in tree.findall(nodes.literal_block):
        if titled := re.fullmatch(r"# @title (.)(.*?)\n(.*)", block.astext(), re.DOTALL):
            label, cell = titled[1].lower() + titled[2], block.parent.parent
            cell["prompt_show"], cell["prompt_hide"] = f"Show {label}", f"Hide {label}"
            block.rawsource = titled[3]
            block[:] = [nodes.Text(block.rawsource)]


def setup(app: Any) -> dict[str, bool]:
    """Sphinx calls this."""
    app.connect("doctree-read", _link_terms)
    app.connect("doctree-read", _label_folds)
    return {"parallel_read_safe": True}
