"""A results folder that several processes may fill at once.

Records lie in a subfolder for each benchmark. Readers skip `_logs`, `_notebooks`, `.checkpoints`
and `.locks`.
"""

import shutil
import traceback
from contextlib import redirect_stderr, redirect_stdout
from datetime import datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock

from clnb.errors import InputError
from clnb.experiment.records import Record, brief, read_folder, read_record, record_path, run_key
from clnb.experiment.run import execute
from clnb.experiment.setup import Setup
from clnb.plans.grid import Run


class Results:
    """The files of each run. A run's `name` is its record's path in the folder, less `.json`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()

    @staticmethod
    def name(identity: Record) -> str:
        """The name of the run that `identity` describes."""
        return record_path("", identity).with_suffix("").as_posix()

    def by_key(self) -> dict[str, Record]:
        """Every sound record under its `run_key`, whatever its file is called."""
        return {run_key(record): record for record in read_folder(self.folder).records}

    def record(self, name: str) -> Record | None:
        """The run's record, unless it is missing or damaged."""
        try:
            return read_record(self.folder / f"{name}.json")
        except InputError:
            return None

    def log(self, name: str) -> Path:
        """The file that gathers what each attempt at the run prints."""
        return self._place("_logs", f"{name}.log")

    def logged(self, name: str) -> int:
        """The size of the run's log."""
        log = self.folder / "_logs" / f"{name}.log"
        return log.stat().st_size if log.exists() else 0

    def note(self, name: str, text: str) -> None:
        """Add a line to a log."""
        with self.log(name).open("a", encoding="utf-8") as log:
            print(text, file=log)

    def notebook(self, name: str) -> Path:
        """Where an executed notebook is kept."""
        return self.folder / "_notebooks" / f"{name}.ipynb"

    def lock(self, name: str) -> BaseFileLock:
        """A lock that the system frees when its holder dies."""
        return FileLock(self._place(".locks", f"{name}.lock"))

    def finish(self, setup: Setup, name: str, device: str | None, progress: bool) -> Record:
        """Take a run from its checkpoint, if it has one, to its record. Hold its lock."""
        result = execute(setup, device, self.folder / ".checkpoints" / name, progress)
        result.save(self.folder / f"{name}.json")
        self.drop_checkpoint(name)
        return result.record

    def attempt(self, run: Run, name: str, device: str | None, progress: bool) -> Record | str:
        """`finish`, with its output going to its log. Returns the record, or what went wrong."""
        with (
            self.log(name).open("a", 1, encoding="utf-8") as log,
            redirect_stdout(log),
            redirect_stderr(log),
        ):
            if self.logged(name):
                print()  # a killed attempt leaves its progress bar's line open
            print(f"{datetime.now():%Y-%m-%d %H:%M:%S} started {run}")
            try:
                setup = run.resolve()
                if self.name(setup.identity()) != name:
                    raise InputError("Its code or data changed while it waited. Run it again.")
                record = self.finish(setup, name, device, progress)
            except (Exception, SystemExit) as error:  # a user's method may raise anything
                traceback.print_exc()
                reason = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".") + "."
                print(f"failed: {reason}")
                return reason
            print(f"finished with {brief(record)}")
        return record

    def drop_checkpoint(self, name: str) -> None:
        """Free the space of a run that has its record."""
        shutil.rmtree(self.folder / ".checkpoints" / name, ignore_errors=True)

    def _place(self, *parts: str) -> Path:
        path = self.folder.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
