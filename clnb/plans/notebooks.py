"""Finding the shipped notebooks, and checking a notebook's parameters before it runs."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from clnb.data.samples import fingerprint
from clnb.errors import InputError, unknown


def shipped_notebooks() -> dict[str, Path]:
    """The book's notebooks by name, without their numbers: in the wheel, or in the checkout."""
    package = Path(__file__).parents[1]
    folder = next(filter(Path.is_dir, (package / "notebooks", package.parent / "notebooks")))
    return {file.stem.partition("_")[2]: file for file in sorted(folder.glob("*.ipynb"))}


@dataclass(frozen=True)
class Notebook:
    """A notebook and the parameters to execute it with."""

    path: Path
    parameters: dict[str, Any]
    name: str
    """Names the executed copy. It changes with the parameters and with the notebook's code."""
    takes_results_dir: bool = False

    @classmethod
    def checked(cls, path: Path, settings: list[dict[str, Any]]) -> list["Notebook"]:
        """One for each set of parameters. An unknown name is an error: papermill only warns."""
        import nbformat
        import papermill

        try:
            cells = nbformat.read(path, 4).cells
            known = papermill.inspect_notebook(literal(path))
        except (OSError, ValueError, AttributeError, nbformat.ValidationError) as error:
            raise InputError(f"Cannot read the notebook {path}: {error}") from None
        for name in sorted(settings[0].keys() - known.keys()):
            if not known:
                raise InputError(f"{path} has no cell tagged `parameters`, so it takes no {name}.")
            raise unknown(f"parameter of {path.name}:", name, known)
        code = [cell.source for cell in cells if cell.cell_type == "code"]
        stem = re.sub(r"[^\w-]", "_", path.stem)
        return [
            cls(
                path,
                parameters,
                f"{stem}-{fingerprint(json.dumps([code, parameters], sort_keys=True))[:10]}",
                "results_dir" in known,
            )
            for parameters in to_jsonable_python(settings)
        ]


def literal(path: Path) -> str:
    """A path for papermill, which would fill in whatever stands in braces."""
    return str(path).replace("{", "{{").replace("}", "}}")
