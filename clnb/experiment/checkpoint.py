"""A folder from which a killed run goes on, bit for bit.

`task.safetensors` holds the run at the last task's end. `epoch.safetensors` holds it at a later
epoch's end, with the optimisers. Random streams restart at each epoch, so none is stored.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from clnb.errors import InputError
from clnb.experiment.identity import IDENTITY, stated_settings
from clnb.experiment.records import Matrix
from clnb.experiment.storage import describe, learner_state, read_state, restore, write_state
from clnb.learners import Learner
from clnb.runtime import Runtime

SECONDS_BETWEEN_EPOCH_SAVES = 10.0
_OTHER_CODE = "the code of your method, or your network or its weights, was different"


@dataclass
class Progress:
    """What a run has measured so far."""

    rows: dict[str, Matrix] = field(default_factory=dict)
    tasks: int = 0
    seconds: float = 0.0
    train_seconds: float = 0.0
    cpu_seconds: float = 0.0


class Checkpoint:
    """The saved state of the run that `identity` describes."""

    def __init__(
        self, folder: str | Path, identity: dict[str, Any], method_file: str | None = None
    ) -> None:
        self.folder, self.identity = Path(folder).expanduser(), identity
        self.method_file = method_file
        self.task_file = self.folder / "task.safetensors"
        self.epoch_file = self.folder / "epoch.safetensors"
        self.saved_at = time.monotonic()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out of the folder, and clear away what a killed write left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is using the checkpoint {self.folder}.") from None
        with lock:
            for leftover in self.folder.glob(".*.partial"):
                leftover.unlink()
            yield

    def began(self) -> dict[str, Any] | None:
        """The identity of the run that saved here, if one has."""
        files = filter(Path.exists, (self.task_file, self.epoch_file))
        return next((self._open(file)[1].get("run", {}) for file in files), None)

    def runtime(self, device: str | None, settings: dict[str, Any]) -> Runtime:
        """The runtime that the run began with, since another would give other bits."""
        for file in filter(Path.exists, (self.task_file, self.epoch_file)):
            saved = self._read(file)[1]["runtime"]
            began_on = saved.pop("device").partition(":")[0]
            if device not in (None, "auto") and str(device).partition(":")[0] != began_on:
                raise InputError(
                    f"The checkpoint {self.folder} has device={began_on}, not {device}."
                )
            return Runtime.choose(began_on if device in (None, "auto") else device, **saved)
        return Runtime.choose(device, **settings)

    def save_task(self, learner: Learner, progress: Progress) -> None:
        """Save at a task's end."""
        self._write(self.task_file, learner, progress, {})
        self.epoch_file.unlink(missing_ok=True)

    def save_epoch(self, learner: Learner, progress: Progress, epochs_done: int) -> None:
        """Save at an epoch's end, unless the last save was moments ago."""
        if time.monotonic() - self.saved_at < SECONDS_BETWEEN_EPOCH_SAVES:
            return
        moments = {
            f"optimizer/{name}/{index}/{key}": value
            for name, optimizer in _optimizers(learner).items()
            for index, state in optimizer.state_dict()["state"].items()
            for key, value in state.items()
        }
        self._write(self.epoch_file, learner, progress, moments, epochs_done=epochs_done)

    def resume_tasks(self, learner: Learner) -> Progress:
        """Bring a new learner to the end of the last finished task."""
        if not self.task_file.exists():
            return Progress()
        state, about = self._read(self.task_file)
        restore(learner, state, about["specs"])
        return Progress(**about["progress"])

    def resume_epochs(self, learner: Learner, progress: Progress) -> int:
        """Bring a learner that has begun a task to its last saved epoch, and count the epochs."""
        if not self.epoch_file.exists():
            return 0
        state, about = self._read(self.epoch_file)
        if about["progress"]["tasks"] != progress.tasks:
            return 0  # the run was killed between saving a task and removing this file
        moments = {key: state.pop(key) for key in list(state) if key.startswith("optimizer/")}
        restore(learner, state, about["specs"])
        for name, optimizer in _optimizers(learner).items():
            saved = optimizer.state_dict()
            for key, value in moments.items():
                _, owner, index, leaf = key.split("/")
                if owner == name:
                    saved["state"].setdefault(int(index), {})[leaf] = value
            optimizer.load_state_dict(saved)
            _match_layouts(optimizer)
        vars(progress).update(about["progress"])
        return about["epochs_done"]

    def _write(
        self, file: Path, learner: Learner, progress: Progress, more: dict[str, Any], **about: Any
    ) -> None:
        about |= describe(learner) | {"run": self.identity, "progress": asdict(progress)}
        write_state(file, learner_state(learner) | more, about)
        self.saved_at = time.monotonic()

    def _open(self, file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        try:
            return read_state(file)
        except InputError as error:
            raise InputError(f"{error} Delete it to redo the work that it held.") from None

    def _read(self, file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        state, about = self._open(file)
        began = about.get("run", {})
        saved, wanted = (run | run.get("settings", {}) for run in (began, self.identity))
        names = [*IDENTITY, *stated_settings(self.identity), *stated_settings(began), "revision"]
        skipped = {"settings"}
        if "revision" not in began:  # the first release knew less of a run, and hashed less code
            skipped |= {"revision", "data_seed"}
            skipped |= {"code"} if began.get("code") in (None, self.method_file) else set()
        for name in names:
            if name not in skipped and saved.get(name) != wanted.get(name):
                differs = f"it has {name}={saved.get(name)}, not {wanted.get(name)}"
                raise InputError(
                    f"The checkpoint {self.folder} belongs to another run: "
                    f"{_OTHER_CODE if name == 'code' else differs}. Use another folder."
                )
        return state, about


def _match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """Files hold contiguous tensors. Beside a channels-last weight, those take other kernels."""
    for weight, state in optimizer.state.items():
        for key, value in state.items():
            if isinstance(value, torch.Tensor) and value.shape == weight.shape:
                state[key] = torch.empty_like(weight, dtype=value.dtype).copy_(value)


def _optimizers(learner: Learner) -> dict[str, torch.optim.Optimizer]:
    return {
        n: value for n, value in vars(learner).items() if isinstance(value, torch.optim.Optimizer)
    }
