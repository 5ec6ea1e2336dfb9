"""The model folder: where its files are, reading them, and replacing one of them safely."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from clnb import upgrade
from clnb.errors import InputError, unknown
from clnb.files import atomic
from clnb.lifelong.headers import ClassesInfo, ModelInfo, TaskInfo
from clnb.lifelong.labels import as_text
from clnb.lifelong.tensors import Arrays, parse, reading, unpack

MAX_NAME = 100
WEIGHTS, ENCODER, TOKENIZER = "base.safetensors", "encoder.onnx", "tokenizer.json"
Files = dict[Path, bytes | None]


def task_name(name: str) -> str:
    """A name that a task may have, in its one spelling."""
    name = as_text(str(name))
    if not name.strip(". ") or len(name) > MAX_NAME or re.search(r"[/\\\x00-\x1f]", name):
        raise InputError(
            f"Bad task name {name[: MAX_NAME + 1]!r}: use 1 to {MAX_NAME} characters, "
            "with no slash or control character, and not only dots or spaces."
        )
    return name


class Folder:
    """Reads and writes one model folder. The classes' file and each task's stand alone."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().absolute()
        self.description = self.path / "model.json"
        self.classes_file = self.path / "classes.safetensors"
        self.task_folder = self.path / "tasks"
        self.history_folder = self.path / "history"

    def info(self) -> ModelInfo:
        """The description of the backbone."""
        if not self.description.is_file():
            raise InputError(f"{self.path} is not a model folder. `clnb learn` makes one.")
        with reading(self.description):
            text = self.description.read_text(encoding="utf-8")
            described = upgrade.model_description(parse(text, self.description))
            return TypeAdapter(ModelInfo).validate_python(described)

    def version(self) -> list[tuple[int, int, int]]:
        """Something that changes whenever the answers may."""
        files = [self.description, *self.path.glob(self.classes_file.name), *self.task_files()]
        return [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, files)]

    def verified(self, name: str, sha256: str) -> bytes:
        """The contents of one of the backbone's files."""
        with reading(file := self.path / name):
            contents = file.read_bytes()
        if hashlib.sha256(contents).hexdigest() != sha256:
            raise InputError(f"{file} is damaged or was replaced. Restore it from a copy.")
        return contents

    def classes(self) -> tuple[ClassesInfo, Arrays] | None:
        """The contents of the classes' file, if there is one."""
        if not self.classes_file.exists():
            return None
        with reading(self.classes_file):
            header, arrays = upgrade.classes_file(*unpack(self.classes_file))
            info = ClassesInfo(**header)
        self.check_base(self.classes_file, info.base)
        return info, arrays

    def check_base(self, file: Path, identity: str) -> None:
        """Refuse a file that was copied here from a folder with another backbone."""
        if identity != self.info().identity:
            raise InputError(f"{file} was learned on another base than that of {self.path}.")

    def task_file(self, name: str) -> Path:
        """The hash keeps names apart on disks that ignore case or refuse some characters."""
        readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "task"
        digest = hashlib.sha256(name.encode()).hexdigest()[:12]
        return self.task_folder / f"{readable}-{digest}.safetensors"

    def task_files(self) -> list[Path]:
        """Every task's file, sound or not."""
        return sorted(self.task_folder.glob("[!.]*.safetensors"))

    def task(self, file: Path) -> tuple[TaskInfo, Arrays]:
        """The contents of a task's file."""
        with reading(file):
            header, arrays = upgrade.task_file(*unpack(file))
            info = TaskInfo(**header)
        if file != (expected := self.task_file(info.name)):
            raise InputError(
                f"{file} was renamed or copied: remove it, or name it {expected.name}."
            )
        return info, arrays

    def tasks(self) -> list[TaskInfo]:
        """Every task, oldest first."""
        self.info()
        found = (self.task(file)[0] for file in self.task_files())
        return sorted(found, key=lambda task: (task.number, task.name))

    def no_such_task(self, name: str) -> InputError:
        """The error for a name that no task has."""
        if names := [task.name for task in self.tasks()]:
            return unknown("task", name, names)
        return InputError(f"{self.path} has no tasks. Leave --task out.")

    def check_can_add(self, task: str | None = None, replace: bool = False) -> None:
        """Refuse a folder that cannot take what is learned, before the work and again after it."""
        nearest = next(p for p in (self.path, *self.path.parents) if p.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write to {self.path}: {nearest} is not a writable folder.")
        # Listed first, as another command may be storing the first task right now.
        has_tasks, others = self.task_files(), {path.name for path in self.path.glob("[!.]*")}
        if (self.path / ".lock").exists():  # what a killed first change may have left
            others -= {WEIGHTS, ENCODER, TOKENIZER, self.task_folder.name, self.history_folder.name}
        if self.description.exists():
            if task and self.task_file(task).exists() and not replace:
                raise InputError(
                    f"{self.path} already has a task {task!r}. Choose another name, "
                    "or pass --replace to learn it anew."
                )
        elif has_tasks or self.classes_file.name in others:
            raise InputError(f"{self.description} is missing. Restore it from a copy.")
        elif others:
            raise InputError(
                f"{self.path} holds other files and is not a model folder. Name a new folder "
                "for the model first, and what it should learn second."
            )

    def lacking(self, info: ModelInfo, files: Mapping[str, bytes]) -> Files:
        """What to write for the folder to have this backbone. `files` are its unstored ones."""
        if self.description.exists():
            if (stored := self.info()).identity != info.identity:
                raise InputError(f"Meanwhile, {self.path} was given another base. Learn it again.")
            if stored.encoder or not info.encoder:
                return {}
        described: Files = {self.description: info.model_dump_json(indent=1).encode()}
        return {self.path / name: contents for name, contents in files.items()} | described

    def most_private(self) -> Path | None:
        """The file that the fewest may read. New files and copies take its permissions."""
        files = [file for file in (*self.path.glob("[!.]*"), *self.task_files()) if file.is_file()]
        return min(files, key=lambda file: file.stat().st_mode & 0o044, default=None)

    def write(self, files: Files) -> None:
        """Write all the files aside, then put them in place in order. `None` deletes one, last."""
        private = self.most_private()
        with ExitStack() as stack:
            for file, contents in reversed(list(files.items())):
                if contents is not None:
                    stack.enter_context(atomic(file, private)).write_bytes(contents)
        for file, contents in files.items():
            if contents is None:
                file.unlink(missing_ok=True)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the folder's lock. If the disk fails in the block, the folder is as it was."""
        from filelock import FileLock  # slow to import, and an answer needs no lock

        new, inner = not self.path.exists(), (self.task_folder, self.history_folder)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".lock"):
                for folder in (self.path, *inner):
                    for scratch in folder.glob(f".{'[0-9a-f]' * 32}.partial"):  # left by a kill
                        scratch.unlink()
                upgrade.delete_cached_undo(self.path)
                yield
        except OSError as error:
            if new and not self.description.exists():
                with suppress(OSError):
                    (self.path / ".lock").unlink(missing_ok=True)
                    for folder in filter(Path.exists, (*inner, self.path)):
                        folder.rmdir()
            raise InputError(
                f"Cannot write to {error.filename or self.path}: {error.strerror or error}. "
                "The model is as it was."
            ) from error
