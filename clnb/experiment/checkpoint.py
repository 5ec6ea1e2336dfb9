"""A folder from which a killed run goes on, bit for bit.

`task.safetensors` holds the run at the last task's end. `epoch.safetensors` holds it at a later
epoch's end, with the optimisers. A method with several phases has such a file for each: it goes
through the task again, and each phase starts where its file left off.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import nn

from clnb import upgrade
from clnb.data import Benchmark
from clnb.errors import InputError
from clnb.experiment.identity import IDENTITY, stated_settings
from clnb.experiment.records import Matrix
from clnb.experiment.setup import Setup
from clnb.experiment.storage import describe, learner_state, read_state, restore, write_state
from clnb.learners import Learner
from clnb.learners.parts import unbounded
from clnb.learners.parts.state import unregistered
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
    work: dict[str, int] = field(default_factory=dict)
    """The batches, updates and replayed samples so far."""
    curves: dict[str, list[Any]] = field(default_factory=dict)
    ahead: list[float] = field(default_factory=list)
    """The accuracy on each later task just before it is learned."""


class Checkpoint:
    """The saved state of the run that `setup` describes."""

    def __init__(self, folder: str | Path, setup: Setup) -> None:
        self.folder, self.setup, self.identity = Path(folder).expanduser(), setup, setup.identity()
        self.task_file = self.folder / "task.safetensors"
        self.saved_at = time.monotonic()
        self.protocol: dict[str, Any] | None = None  # the one that the run began with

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

    def as_begun(self, device: str | None) -> tuple[Setup, Runtime]:
        """The run with the defaults and the runtime that it began with, if it has begun."""
        files = [*self.folder.glob(self.task_file.name), *self.folder.glob("epoch*.safetensors")]
        if not files:
            return self.setup, self.setup.runtime(device)
        about = self._open(max(files))[1]
        if "run" in about:
            self.setup = self.setup.as_begun(about["run"], about["given"])
            self.identity |= self.setup.keyed_settings()
        self._refuse_another_run(about)
        self.protocol, saved = about["protocol"], about["runtime"]
        began_on = saved.pop("device").partition(":")[0]
        device = began_on if device in (None, "auto") else device
        if str(device).partition(":")[0] != began_on:
            raise InputError(f"The checkpoint {self.folder} has device={began_on}, not {device}.")
        return self.setup, Runtime.choose(device, **saved)

    def save_task(self, learner: Learner, progress: Progress) -> None:
        """Save at a task's end."""
        moments = _moments(learner)
        if learner.protocol.boundaries and type(learner).begin_task is Learner.begin_task:
            _take(moments, "optimizer/optimizer/")  # the next task starts this one anew
        self._write(self.task_file, learner, progress, moments)
        for file in self.folder.glob("epoch*.safetensors"):
            file.unlink()

    def save_epoch(
        self,
        learner: Learner,
        progress: Progress,
        epochs_done: int,
        phase: int = 0,
        trains: nn.Module | None = None,
    ) -> None:
        """Save at an epoch's end, unless the last save was moments ago.

        `phase` counts the task's earlier calls of `fit`, and `trains` is what this one trains.
        """
        soon = time.monotonic() - self.saved_at < SECONDS_BETWEEN_EPOCH_SAVES
        if soon or any(unregistered(learner)):  # what it holds only during a task may be anything
            return
        more = _moments(learner)
        if trains is not None and trains is not learner:
            more |= trains.state_dict(prefix="outside/")
        more |= {
            "random/torch": torch.get_rng_state(),
            "random/numpy": learner.rng.bit_generator.state,
        }
        self._write(self._epoch_file(phase), learner, progress, more, epochs_done=epochs_done)

    def resume_tasks(self, learner: Learner, benchmark: Benchmark | None = None) -> Progress:
        """Bring a new learner to the end of the last finished task."""
        if not self.task_file.exists():
            return Progress()
        state, about = self._read(self.task_file)
        moments = _take(state, "optimizer/")
        restore(learner, state, about)
        if benchmark and not learner.protocol.boundaries:
            unbounded.begin(learner, benchmark[0])
        _give_moments(learner, moments)
        return Progress(**about["progress"])

    def resume_epochs(
        self, learner: Learner, progress: Progress, phase: int = 0, trains: nn.Module | None = None
    ) -> int:
        """Bring a learner that has begun a phase to its last saved epoch, and count the epochs."""
        if not self._epoch_file(phase).exists():
            return 0
        state, about = self._read(self._epoch_file(phase))
        if about["progress"]["tasks"] != progress.tasks:
            return 0  # the run was killed between saving a task and removing this file
        moments, outside, random = (_take(state, p) for p in ("optimizer/", "outside/", "random/"))
        restore(learner, state, about)
        if outside and trains is not None:
            trains.load_state_dict(outside)
        _give_moments(learner, moments)
        if random:  # the method may draw before its next phase begins
            torch.set_rng_state(random["torch"])
            learner.rng.bit_generator.state = random["numpy"]
        vars(progress).update(about["progress"])
        return about["epochs_done"]

    def _epoch_file(self, phase: int) -> Path:
        return self.folder / f"epoch{phase or ''}.safetensors"

    def _write(
        self, file: Path, learner: Learner, progress: Progress, more: dict[str, Any], **about: Any
    ) -> None:
        about |= describe(learner) | {"run": self.identity, "progress": vars(progress)}
        about["given"] = sorted({*self.setup.given, *self.setup.protocol.stated})
        write_state(file, learner_state(learner) | more, about)
        self.saved_at = time.monotonic()

    def _open(self, file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        try:
            state, about = read_state(file)
        except InputError as error:
            raise InputError(f"{error} Delete it to redo the work that it held.") from None
        stated = set(self.setup.protocol.stated)
        return state, upgrade.checkpoint(about, self.setup.method, self.identity, stated)

    def _read(self, file: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        state, about = self._open(file)
        self._refuse_another_run(about)
        return state, about

    def _refuse_another_run(self, about: dict[str, Any]) -> None:
        began = about.get("run", {})
        saved, wanted = (run | run.get("settings", {}) for run in (began, self.identity))
        names = [*IDENTITY, *stated_settings(self.identity), *stated_settings(began), "revision"]
        for name in names:
            if name != "settings" and saved.get(name) != wanted.get(name):
                differs = f"it has {name}={saved.get(name)}, not {wanted.get(name)}"
                raise InputError(
                    f"The checkpoint {self.folder} belongs to another run: "
                    f"{_OTHER_CODE if name == 'code' else differs}. Use another folder."
                )


def _moments(learner: Learner) -> dict[str, Any]:
    return {
        f"optimizer/{name}/{index}/{key}": value
        for name, optimizer in _optimizers(learner).items()
        for index, state in optimizer.state_dict()["state"].items()
        for key, value in state.items()
    }


def _give_moments(learner: Learner, moments: dict[str, Any]) -> None:
    for name, optimizer in _optimizers(learner).items():
        saved = optimizer.state_dict()
        for key, value in _take(moments, f"{name}/").items():
            index, leaf = key.split("/")
            saved["state"].setdefault(int(index), {})[leaf] = value
        optimizer.load_state_dict(saved)
        _match_layouts(optimizer)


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


def _take(state: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Remove the entries under `prefix`, and return them without it."""
    return {
        key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)
    }
