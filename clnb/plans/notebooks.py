"""Notebooks in a plan: finding the shipped ones, checking parameters, and executing one."""

import json
import logging
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from clnb.data.samples import fingerprint
from clnb.errors import InputError, unknown
from clnb.extras import require
from clnb.files import shipped_folder
from clnb.plans.results import Results


def shipped_notebooks() -> dict[str, Path]:
    """The book's notebooks by name, without their numbers."""
    files = sorted(shipped_folder("notebooks").glob("*.ipynb"))
    return {file.stem.partition("_")[2]: file for file in files}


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
        papermill, nbformat = (require(name, "notebooks") for name in ("papermill", "nbformat"))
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

    def execute(self, results: Results) -> None:
        """Run it through papermill in its own folder. Its log gets the outcome.

        The executed copy ends in `.unfinished.ipynb` until every cell has run.
        """
        import papermill

        # A failure is reported once, in the summary, and not again by papermill.
        logging.getLogger("papermill").addHandler(logging.NullHandler())
        copy = results.notebook(self.name)
        unfinished = copy.with_suffix(".unfinished.ipynb")
        copy.parent.mkdir(parents=True, exist_ok=True)
        where = {"results_dir": str(results.folder)} if self.takes_results_dir else {}
        results.note(self.name, f"started: see {unfinished}")
        with tempfile.TemporaryDirectory(prefix="clnb") as sockets:
            try:
                papermill.execute_notebook(
                    literal(self.path),
                    literal(unfinished),
                    where | self.parameters,
                    cwd=None if self.path in shipped_notebooks().values() else self.path.parent,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    start_timeout=600,  # the defaults are too short for a busy machine
                    iopub_timeout=600,
                    kernel_manager_class=_this_python(Path(sockets)),
                )
                unfinished.replace(copy)
                outcome = f"finished: see {copy}"
            except papermill.PapermillExecutionError as error:
                outcome = f"failed: {error.ename}: {' '.join(error.evalue.split())}"
            except RuntimeError:
                outcome = "failed: Its kernel died. It may have run out of memory, or been killed."
        results.note(self.name, outcome)


def _this_python(sockets: Path) -> type:
    """A kernel manager for this interpreter: the one named python3 may be another environment's."""
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpec

    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(argv=command, language="python")  # type: ignore[assignment]

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            if os.name == "posix":  # kernels that start together would race for ports
                self.transport, self.ip = "ipc", str(sockets / "kernel")
            await super().start_kernel(**options)

    return Manager


def literal(path: Path) -> str:
    """A path for papermill, which would fill in whatever stands in braces."""
    return str(path).replace("{", "{{").replace("}", "}}")
