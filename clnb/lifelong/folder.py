"""The model folder: `model.json`, `base.safetensors`, and one file a task under `tasks/`.

A task's file is complete in itself, so adding, replacing or removing a task is one step of the
file system, and no other file is touched.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from clnb.errors import InputError, unknown
from clnb.experiment.storage import serialise_state
from clnb.files import atomic
from clnb.lifelong.base import FORMAT, Base, BaseInfo
from clnb.lifelong.sources import as_text
from clnb.lifelong.task import Task, TaskInfo
from clnb.models.pretrained import Backbone

MAX_NAME = 100


def task_name(name: str) -> str:
    """A name that a task may have, in its one spelling."""
    name = as_text(str(name))
    if not name.strip(". ") or len(name) > MAX_NAME or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(
            f"Bad task name {name[: MAX_NAME + 1]!r}: use 1 to {MAX_NAME} characters, "
            "with no slash or control character, and not only dots or spaces."
        )
    return name


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or was not written by clnb ({reason}).") from None


def _parse(text: str, path: Path) -> dict[str, Any]:
    facts = json.loads(text)
    if facts["format"] > FORMAT:
        raise InputError(f"{path} has format {facts['format']}, which needs a newer clnb.")
    return facts


class Folder:
    """Reads and writes one model folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.description = self.path / "model.json"
        self.weights = self.path / "base.safetensors"
        self.task_folder = self.path / "tasks"

    def task_file(self, name: str) -> Path:
        """The hash keeps names apart on disks that ignore case or refuse some characters."""
        readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "task"
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        return self.task_folder / f"{readable}-{digest}.safetensors"

    def info(self) -> BaseInfo:
        """The description of the base."""
        if not self.description.is_file():
            raise InputError(f"{self.path} is not a model folder. `clnb learn` makes one.")
        with _reading(self.description):
            text = self.description.read_text(encoding="utf-8")
            return BaseInfo(**_parse(text, self.description))

    def base(self, backbone: Backbone | None = None) -> Base:
        """The base with its weights."""
        return Base.stored(self.info(), self.weights, backbone)

    def tasks(self) -> list[TaskInfo]:
        """Every task, oldest first."""
        self.info()
        return sorted(map(self._task_info, self._task_files()), key=lambda t: (t.number, t.name))

    def _task_files(self) -> list[Path]:
        return list(self.task_folder.glob("[!.]*.safetensors"))

    def _task_info(self, file: Path) -> TaskInfo:
        with _reading(file), safe_open(file, "pt") as opened:
            info = TaskInfo(**_parse(opened.metadata()["clnb"], file))
        if file != (expected := self.task_file(info.name)):
            raise InputError(
                f"{file} was renamed or copied: remove it, or name it {expected.name}."
            )
        return info

    def existing(self, name: str) -> Path:
        """The file of a task that must be there."""
        self.info()
        file = self.task_file(as_text(name))
        if not file.exists():
            raise unknown("task", name, self.names())
        return file

    def names(self) -> list[str]:
        """The names of the tasks, of which there must be one."""
        if names := [task.name for task in self.tasks()]:
            return names
        raise InputError(f"{self.path} has no tasks. `clnb learn` adds one.")

    def task(self, name: str, base: Base) -> tuple[TaskInfo, Task]:
        """One task, on this folder's base."""
        file = self.existing(name)
        info = self._task_info(file)
        if info.base != base.info.identity:
            raise InputError(f"{file} was learned on another base than that of {self.path}.")
        with _reading(file):
            return info, Task.from_tensors(load_file(file), base.late)

    def check_can_add(self, name: str, replace: bool) -> None:
        """Refuse what `add` would refuse, so that it can be done before the work too."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write to {self.path}: {nearest} is not a writable folder.")
        # Listed first, as another command may be storing the first task right now.
        has_tasks, others = self._task_files(), {path.name for path in self.path.glob("[!.]*")}
        if (self.path / ".lock").exists():  # what a killed first task may have left
            others.discard(self.weights.name)
        if self.description.exists():
            if self.task_file(name).exists() and not replace:
                raise InputError(
                    f"{self.path} already has a task {name!r}. Choose another name, "
                    "or pass --replace to learn it anew."
                )
        elif has_tasks:
            raise InputError(f"{self.description} is missing. Restore it from a copy.")
        elif others - {self.task_folder.name}:
            raise InputError(
                f"{self.path} holds other files and is not a model folder. Name a new folder "
                "for the model first, and the photos second."
            )

    def add(self, base: Base, info: TaskInfo, task: Task, replace: bool) -> int:
        """Store a task, and the base if it is the first. Returns the size of the task's file."""
        new = not self.path.exists()
        try:
            with self._locked():
                self.check_can_add(info.name, replace)
                files = self._files_to_add(base, info, task)
                with ExitStack() as stack:  # all are written before any is renamed, in reverse
                    for path, contents in files.items():
                        stack.enter_context(atomic(path)).write_bytes(contents)
                return len(files[self.task_file(info.name)])
        except OSError as error:
            if new and not self.description.exists():
                with suppress(OSError):
                    self.task_folder.rmdir()
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror or error}. It is as it was."
            ) from error

    def _files_to_add(self, base: Base, info: TaskInfo, task: Task) -> dict[Path, bytes]:
        numbers = {}
        for file in self._task_files():
            with suppress(InputError):  # a damaged task must not cost the new one
                numbers[file] = self._task_info(file).number
        target = self.task_file(info.name)
        number = numbers.get(target, max(numbers.values(), default=0) + 1)
        header = {"clnb": info.model_copy(update={"number": number}).model_dump_json()}
        files = {target: serialise_state(task.tensors(), header)}
        if base.weights is not None and not self.description.exists():
            files[self.description] = base.info.model_dump_json(indent=1).encode()
            files[self.weights] = base.weights
        elif self.info().identity != base.info.identity:
            raise InputError(
                f"Meanwhile, {self.path} was given another base. Learn the task again."
            )
        return files

    def remove(self, name: str) -> None:
        """Delete a task's file, even a damaged one."""
        self.existing(name)
        with self._locked():
            self.existing(name).unlink()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.task_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            for folder in (self.path, self.task_folder):
                for scratch in folder.glob(f".{'[0-9a-f]' * 32}.partial"):  # left by a kill
                    scratch.unlink()
            yield


def tasks(model: str | Path) -> list[TaskInfo]:
    """The tasks of a model folder, oldest first."""
    return Folder(model).tasks()


def remove(model: str | Path, task: str) -> None:
    """Remove a task from a model folder. The other tasks' answers do not change."""
    Folder(model).remove(task)
