"""Executing the book's notebooks in place: `python -m clnb.book.execute NOTEBOOK...`."""

import sys
from pathlib import Path

import nbformat
import papermill

from clnb.files import atomic


def execute_in_place(notebook: Path) -> None:
    """Store fresh outputs in a notebook, without papermill's timings and paths.

    If a cell fails, the notebook stays as it was.
    """
    executed = papermill.execute_notebook(notebook, None, progress_bar=False)
    executed.metadata.pop("papermill")
    for cell in executed.cells:
        for key in ("papermill", "execution", *([] if cell.metadata.tags else ["tags"])):
            cell.metadata.pop(key, None)
    with atomic(notebook) as scratch:
        nbformat.write(executed, scratch)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"Executing {name}", file=sys.stderr)
        execute_in_place(Path(name))
