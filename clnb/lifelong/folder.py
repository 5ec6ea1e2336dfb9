"""The model folder: `model.json`, `base.safetensors`, `classes.safetensors` and `tasks/`.

The classes' file and each task's are complete in themselves, so every change is one step of the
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
from torch import Tensor

from clnb.errors import InputError, unknown
from clnb.experiment.storage import checksum_of, serialise_state
from clnb.files import atomic
from clnb.lifelong import last_change, learned
from clnb.lifelong.base import FORMAT, Base, BaseInfo
from clnb.lifelong.learned import ClassesInfo, Learned
from clnb.lifelong.sources import as_text
from clnb.lifelong.task import CORRECTED, Task, TaskInfo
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


def _parse(text: str, path: Path, newest: int = FORMAT) -> dict[str, Any]:
    facts = json.loads(text)
    if facts["format"] > newest:
        raise InputError(f"{path} has format {facts['format']}, which needs a newer clnb.")
    return facts


class Folder:
    """Reads and writes one model folder."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.description = self.path / "model.json"
        self.weights = self.path / "base.safetensors"
        self.task_folder = self.path / "tasks"
        self.classes_file = self.path / "classes.safetensors"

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
        return sorted(map(self._task_info, self.task_files()), key=lambda t: (t.number, t.name))

    def task_files(self) -> list[Path]:
        """Every task's file, sound or not."""
        return list(self.task_folder.glob("[!.]*.safetensors"))

    def _task_info(self, file: Path) -> TaskInfo:
        with _reading(file), safe_open(file, "pt") as opened:
            info = TaskInfo(**_parse(opened.metadata()["clnb"], file, CORRECTED))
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
        raise InputError(f"{self.path} has no tasks or classes. `clnb learn` adds some.")

    def task(self, name: str, base: Base) -> tuple[TaskInfo, Task]:
        """One task, on this folder's base."""
        file = self.existing(name)
        info = self._task_info(file)
        if info.base != base.info.identity:
            raise InputError(f"{file} was learned on another base than that of {self.path}.")
        with _reading(file):
            return info, Task.from_tensors(load_file(file), base.late, info.rank)

    def classes(self) -> tuple[ClassesInfo, dict[str, Tensor]] | None:
        """The contents of the classes' file, if there is one."""
        base, file = self.info(), self.classes_file
        if not file.exists():
            return None
        with _reading(file), safe_open(file, "pt") as opened:
            info = ClassesInfo(**_parse(opened.metadata()["clnb"], file, learned.FORMAT))
            tensors = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
            if checksum_of(tensors) != info.checksum:
                raise ValueError("its checksum is wrong")
        if info.base != base.identity:
            raise InputError(f"{file} was learned on another base than that of {self.path}.")
        return info, tensors

    def learned(self) -> Learned:
        """The photos that the classes were learned from."""
        stored = self.classes() if self.description.exists() else None
        return Learned.of(*stored) if stored else Learned()

    def check_can_add(self, name: str | None, replace: bool) -> None:
        """Refuse what `add` would refuse, so that it can be done before the work too."""
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write to {self.path}: {nearest} is not a writable folder.")
        # Listed first, as another command may be storing the first task right now.
        has_tasks, others = self.task_files(), {path.name for path in self.path.glob("[!.]*")}
        if (self.path / ".lock").exists():  # what a killed first task may have left
            others.discard(self.weights.name)
        if self.description.exists():
            if name and self.task_file(name).exists() and not replace:
                raise InputError(
                    f"{self.path} already has a task {name!r}. Choose another name, "
                    "or pass --replace to learn it anew."
                )
        elif has_tasks or self.classes_file.name in others:
            raise InputError(f"{self.description} is missing. Restore it from a copy.")
        elif others - {self.task_folder.name}:
            raise InputError(
                f"{self.path} holds other files and is not a model folder. Name a new folder "
                "for the model first, and the photos second."
            )

    def add(self, base: Base, info: TaskInfo, task: Task, replace: bool) -> int:
        """Store a task, and the base if it is the first. Returns the size of the task's file."""
        with self.changing():
            self.check_can_add(info.name, replace)
            file, contents = self.task_file(info.name), self._task_contents(info, task)
            self.put(file, contents, f"learning the task {info.name!r}", base)
        return len(contents)

    def put(
        self, file: Path, contents: bytes | None, change: str, base: Base | None = None
    ) -> None:
        """Replace or delete one file, and store `base` if it is new. Call it in `changing`."""
        files = {} if contents is None else {file: contents}
        if base and base.weights is not None and not self.description.exists():
            files[self.description] = base.info.model_dump_json(indent=1).encode()
            files[self.weights] = base.weights
        elif base and self.info().identity != base.info.identity:
            raise InputError(f"Meanwhile, {self.path} was given another base. Learn it again.")
        with last_change.undoable(self.path, file, contents, change), ExitStack() as stack:
            for path, written in files.items():  # all are written before any is renamed, in reverse
                stack.enter_context(atomic(path)).write_bytes(written)
            if contents is None:
                file.unlink()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the folder's lock. If the disk fails in the block, the folder is as it was."""
        new = not self.path.exists()
        try:
            with self._locked():
                yield
        except OSError as error:
            if new and not self.description.exists():
                with suppress(OSError):
                    self.task_folder.rmdir()
                    (self.path / ".lock").unlink(missing_ok=True)
                    self.path.rmdir()
            raise InputError(
                f"Cannot write to {error.filename or self.path}: {error.strerror or error}. "
                "The model is as it was."
            ) from error

    def _task_contents(self, info: TaskInfo, task: Task) -> bytes:
        numbers = {}
        for file in self.task_files():
            with suppress(InputError):  # a damaged task must not cost the new one
                numbers[file] = self._task_info(file).number
        target = self.task_file(info.name)
        number = numbers.get(target, max(numbers.values(), default=0) + 1)
        header = {"clnb": info.model_copy(update={"number": number}).model_dump_json()}
        return serialise_state(task.tensors(), header)

    def remove(self, name: str) -> None:
        """Delete a task's file, even a damaged one."""
        self.existing(name)
        with self._locked():
            self.existing(name).unlink()
            last_change.forget(self.path)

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
