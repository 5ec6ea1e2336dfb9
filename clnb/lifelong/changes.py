"""A model folder's history: a file for each change, with what it takes to undo that change.

An entry is written before the change itself. If the changed file is still as the entry found it,
a kill came between the two, and the entry does not count.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clnb.errors import InputError
from clnb.lifelong.folder import Files, Folder
from clnb.lifelong.labels import key
from clnb.lifelong.learned import Learned, Sample
from clnb.lifelong.tensors import Arrays, pack, unpack


class Change(NamedTuple):
    """One line of a model folder's history."""

    number: int
    time: str
    change: str


@dataclass
class Entry:
    """One file of the history."""

    file: Path
    header: dict[str, Any]
    arrays: Arrays
    """Of a task, its earlier file. Of the classes, the changed samples as they were."""

    @property
    def task(self) -> str | None:
        """The task that was changed, or `None` for the classes."""
        return self.header["task"]


def history(model: str | Path) -> list[Change]:
    """The changes that `undo` can take back, oldest first."""
    folder = Folder(model)
    folder.info()
    headers = (_read(file).header for file in _files(folder))
    return [Change(n, header["time"], header["change"]) for n, header in enumerate(headers, 1)]


def undo(model: str | Path) -> str:
    """Take back a model folder's last change, and return what that was. Call it again for more."""
    folder = Folder(model)
    base = folder.info().identity
    with folder.changing():
        if not (files := _files(folder, locked=True)):
            raise InputError(f"{folder.path} has no change to undo.")
        entry = _read(files[-1])
        if entry.task is not None:
            contents = entry.arrays["file"].tobytes() or None
        else:
            learned, before = Learned.stored(folder), Learned.of(entry.arrays)
            samples = (learned.samples | before.samples).items()
            kept = {digest: sample for digest, sample in samples if sample.label or sample.refused}
            contents = Learned(kept, before.renamed).contents(base)[0]
        folder.write({_target(folder, entry.task): contents, entry.file: None})
    return entry.header["change"]


def of_classes(
    folder: Folder, change: str, before: Learned, after: Learned, file: bytes | None
) -> Files:
    """What to write, under the folder's lock, for a change that leaves the classes as `file`."""
    digests = (d for d, sample in after.samples.items() if sample is not before.samples.get(d))
    changed = Learned({d: before.samples.get(d, Sample()) for d in digests}, before.renamed)
    return _entry(folder, None, change, changed.arrays()) | {folder.classes_file: file}


def of_task(folder: Folder, change: str, task: str, file: bytes | None) -> Files:
    """Likewise for a task's file, which `None` removes."""
    earlier = np.frombuffer(_contents(target := folder.task_file(task)), np.uint8)
    return _entry(folder, task, change, {"file": earlier}) | {target: file}


def _entry(folder: Folder, task: str | None, change: str, arrays: Arrays) -> Files:
    files = _files(folder, locked=True)
    file = folder.history_folder / f"{int(files[-1].stem) + 1 if files else 1:08}.safetensors"
    time = datetime.now().astimezone().isoformat(" ", "seconds")
    header = {"change": change, "time": time, "task": task, "found": _hash(_target(folder, task))}
    return {file: pack(header, arrays)}


def earlier_classes(folder: Folder) -> list[Learned]:
    """The samples that each change of the classes replaced."""
    entries = map(_read, _files(folder))
    return [Learned.of(entry.arrays) for entry in entries if entry.task is None]


def erase(folder: Folder, digests: Collection[bytes], names: Collection[str]) -> None:
    """Take these samples and these classes' names out of the history. Hold the folder's lock."""
    for entry in map(_read, _files(folder, locked=True)):
        if entry.task is None:
            earlier = without(Learned.of(entry.arrays), digests, names)
            header = entry.header | {"found": ""}
            for name in names:
                header["change"] = header["change"].replace(repr(name), "an erased class")
            folder.write({entry.file: pack(header, earlier.arrays()) if earlier.samples else None})


def without(learned: Learned, digests: Collection[bytes], names: Collection[str]) -> Learned:
    """With no trace of these samples, or of these classes' names."""
    keys = set(map(key, names))
    samples = {
        digest: sample._replace(refused=tuple(k for k in sample.refused if k not in keys))
        for digest, sample in learned.samples.items()
        if digest not in digests and sample.label not in names
    }
    renamed = {old: new for old, new in learned.renamed.items() if not keys & {old, key(new)}}
    return Learned(samples, renamed)


def erase_task(folder: Folder, task: str) -> bool:
    """Take a task out of the history, and say whether it was there. Hold the folder's lock."""
    files = [e.file for e in map(_read, _files(folder, locked=True)) if e.task == task]
    folder.write(dict.fromkeys(files))
    return bool(files)


def _files(folder: Folder, locked: bool = False) -> list[Path]:
    files = sorted(folder.history_folder.glob(f"{'[0-9]' * 8}.safetensors"))
    last = _read(files[-1]) if files else None
    if last and last.header["found"] == _hash(_target(folder, last.task)):
        if locked:
            last.file.unlink()
        files.pop()
    return files


def _read(file: Path) -> Entry:
    try:
        return Entry(file, *unpack(file))
    except InputError as error:
        raise InputError(f"{error} The model works without it: delete {file.parent}.") from None


def _target(folder: Folder, task: str | None) -> Path:
    return folder.classes_file if task is None else folder.task_file(task)


def _contents(file: Path) -> bytes:
    return file.read_bytes() if file.exists() else b""


def _hash(file: Path) -> str:
    return hashlib.sha256(_contents(file)).hexdigest()
