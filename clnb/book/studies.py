"""Stored runs of an experiment whose code is in a chapter, and not in the library."""

import hashlib
import inspect
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clnb.errors import InputError
from clnb.experiment import machine
from clnb.experiment.records import published_folder
from clnb.files import atomic


class Study:
    """Calls to `experiment`, each kept as a file in the folder `_<name>` of `results_dir`.

    Without `results_dir`, they are the book's. A call that has no file runs only with `measure`.
    """

    def __init__(
        self,
        name: str,
        experiment: Callable[..., dict[str, Any]],
        results_dir: str | Path | None = None,
        measure: bool = False,
    ) -> None:
        if measure and results_dir is None:
            raise InputError("To measure, set results_dir to a folder for the runs.")
        self.folder = Path(results_dir or published_folder()).expanduser() / f"_{name}"
        self.experiment, self.measure = experiment, measure
        self.used: dict[Path, dict[str, Any]] = {}

    def __call__(self, **given: Any) -> dict[str, Any]:
        """What the experiment returns with these settings."""
        call = inspect.signature(self.experiment).bind(**given)
        call.apply_defaults()
        settings = json.dumps(call.arguments, sort_keys=True)
        file = self.folder / f"{hashlib.sha256(settings.encode()).hexdigest()[:10]}.json"
        if not file.exists():
            if not self.measure:
                raise InputError(
                    f"No run is stored with {settings}. Set measure = True and results_dir."
                )
            self._run(call, file)
        self.used[file] = json.loads(file.read_bytes())
        return self.used[file]["result"]

    def _run(self, call: inspect.BoundArguments, file: Path) -> None:
        start = time.process_time()
        result = self.experiment(*call.args, **call.kwargs)
        run = {
            "settings": call.arguments,
            "result": result,
            "core_seconds": round(time.process_time() - start, 1),
            "hardware": machine.hardware("cpu"),
            "versions": machine.versions(),
        }
        with atomic(file) as scratch:
            scratch.write_text(json.dumps(run) + "\n", "utf-8")

    def cost(self) -> str:
        """A sentence on the runs that were asked for: their number, time and processor."""
        runs = self.used.values()
        minutes = sum(run["core_seconds"] for run in runs) / 60
        processors = " and ".join(sorted({run["hardware"]["processor"] for run in runs}))
        return f"The {len(runs)} stored runs took {minutes:.0f} core-minutes on {processors}."
