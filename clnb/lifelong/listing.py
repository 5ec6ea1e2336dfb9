"""What a model folder holds: its classes, their samples, and its tasks."""

from pathlib import Path
from typing import NamedTuple

from clnb.lifelong.editing import known_class
from clnb.lifelong.folder import Folder
from clnb.lifelong.headers import TaskInfo
from clnb.lifelong.learned import ID_DIGITS, Learned


class ClassInfo(NamedTuple):
    """One class. A task's classes have its name, and neither a count nor a score."""

    label: str
    photos: int | None
    """Its photos, or its texts."""
    accuracy: float | None
    """Percent right among all classes, on samples left out in turn."""
    task: str = ""


class Member(NamedTuple):
    """One learned photo or text. `move` and `forget` take its `id`."""

    id: str
    name: str
    """Its file's name, or its table's name and its line."""


def classes(model: str | Path) -> list[ClassInfo]:
    """The classes of a model folder: its classifier's, and then its tasks'."""
    folder = Folder(model)
    fixed = [ClassInfo(label, None, None, t.name) for t in folder.tasks() for label in t.labels]
    if not (stored := folder.classes()):
        return fixed
    info = stored[0]
    return [*map(ClassInfo, info.labels, info.photos, info.accuracies()), *fixed]


def members(model: str | Path, name: str) -> list[Member]:
    """The photos or texts that a class was learned from."""
    learned = Learned.stored(folder := Folder(model))
    digests = learned.of_class(known_class(folder, learned.counts, name))
    found = (Member(digest.hex()[:ID_DIGITS], learned.samples[digest].name) for digest in digests)
    return sorted(found, key=lambda member: member.name)


def tasks(model: str | Path) -> list[TaskInfo]:
    """The tasks of a model folder, oldest first."""
    return Folder(model).tasks()
