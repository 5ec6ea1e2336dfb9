"""Executing a notebook through papermill, in a kernel of the running interpreter."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpec

from clnb.plans.notebooks import literal

# A failure is reported once, in the summary, and not again by papermill.
logging.getLogger("papermill").addHandler(logging.NullHandler())


class Kernel:
    """Executes notebooks one after another, each in a new process with `environment` added."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = dict(environment or {})
        self.stopped = False
        self.process: subprocess.Popen[bytes] | None = None

    def execute(
        self, notebook: Path, parameters: dict[str, Any], copy: Path, folder: Path | None = None
    ) -> str | None:
        """Run a notebook in `folder`, and return what went wrong, if anything did.

        `copy` appears only once every cell has run. Until then it ends in `.unfinished.ipynb`.
        """
        unfinished = copy.with_suffix(".unfinished.ipynb")
        copy.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="clnb") as sockets:
            try:
                papermill.execute_notebook(
                    literal(notebook),
                    literal(unfinished),
                    parameters,
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    start_timeout=600,  # the defaults are too short for a busy machine
                    iopub_timeout=600,
                    kernel_manager_class=self._manager(Path(sockets), folder),
                )
            except papermill.PapermillExecutionError as error:
                return f"{error.ename}: {' '.join(error.evalue.split())}"
            except RuntimeError:
                return "The process died. It may have run out of memory, or been killed."
        unfinished.replace(copy)
        return None

    def stop(self) -> None:
        """Kill the process, from any thread. Its runs go on later from their checkpoints."""
        self.stopped = True
        if self.process:
            self.process.kill()

    def _manager(self, sockets: Path, folder: Path | None) -> type[AsyncKernelManager]:
        kernel = self
        # Whatever kernel is installed as "python3" may belong to another environment.
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]

        class Manager(AsyncKernelManager):
            kernel_spec = KernelSpec(argv=command, language="python")  # type: ignore[assignment]

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                if os.name == "posix":  # kernels that start together would race for ports
                    self.transport, self.ip = "ipc", str(sockets / "kernel")
                options |= {"env": os.environ | kernel.environment, "cwd": folder}
                await super().start_kernel(**options)
                kernel.process = getattr(self.provisioner, "process", None)
                if kernel.stopped:
                    kernel.stop()

        return Manager
