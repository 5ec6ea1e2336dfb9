"""Listing and correcting the classes of a model folder's classifier."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from clnb.errors import InputError, unknown
from clnb.lifelong import labels, last_change
from clnb.lifelong.encoding import digests_of
from clnb.lifelong.folder import Folder
from clnb.lifelong.learned import Learned
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import as_text, find_photos


class ClassInfo(NamedTuple):
    """One class. A task's classes have its name, and neither a count nor a score."""

    label: str
    photos: int | None
    accuracy: float | None
    """Percent right among all classes, on photos left out in turn."""
    task: str = ""


def classes(model: str | Path) -> list[ClassInfo]:
    """The classes of a model folder: its classifier's, and then its tasks'."""
    folder, found = Folder(model), []
    if stored := folder.classes():
        info = stored[0]
        rows = zip(info.labels, info.photos, info.right, info.scored, strict=True)
        several = len(info.labels) > 1
        found = [ClassInfo(n, p, 100 * r / s if s and several else None) for n, p, r, s in rows]
    return found + [ClassInfo(n, None, None, t.name) for t in folder.tasks() for n in t.labels]


def rename_class(model: str | Path, old: str, new: str) -> str:
    """Rename a class. If a class has the new name, the two become one. Returns what it did."""

    def edit(folder: Folder, learned: Learned) -> str:
        source = _known(folder, learned, old)
        target = _target(new, learned.counts.keys() - {source})
        merges = target != source and target in learned.counts
        _relabel(learned, _photos_of(learned, source), target)
        return (
            f"merging {source!r} into {target!r}"
            if merges
            else f"renaming {source!r} to {target!r}"
        )

    return _change(model, edit)


def remove_class(model: str | Path, name: str) -> str:
    """Remove a class. The folder is then as if it had never been learned. Returns what it did."""

    def edit(folder: Folder, learned: Learned) -> str:
        label = _known(folder, learned, name)
        for digest in _photos_of(learned, label):
            del learned.photos[digest]
        return f"removing {label!r}"

    return _change(model, edit)


def move(model: str | Path, photos: str | Path | Iterable[str | Path], to: str) -> str:
    """Move learned photos to the class `to`, which may be new. Returns what it did."""
    files = find_photos([photos] if isinstance(photos, str | Path) else photos)
    read = list(digests_of(files, Folder(model).info().size))

    def edit(folder: Folder, learned: Learned) -> str:
        digests = set()
        for file, photo in zip(files, read, strict=True):
            if isinstance(photo, Skipped):
                raise InputError(f"Cannot move {file}: {photo.reason}.")
            if photo.digest not in learned.photos:
                raise InputError(f"{folder.path} has not learned {file}. `clnb learn` adds it.")
            digests.add(photo.digest)
        target = _target(to, learned.counts)
        _relabel(learned, digests, target)
        return f"moving {len(digests):,} photo{'s' * (len(digests) != 1)} to {target!r}"

    return _change(model, edit)


def undo(model: str | Path) -> str:
    """Take back a model folder's last change, and return what that was."""
    folder = Folder(model)
    folder.info()
    with folder.changing():
        return last_change.restore(folder.path)


def _change(model: str | Path, edit: Callable[[Folder, Learned], str]) -> str:
    folder = Folder(model)
    base = folder.info().identity
    with folder.changing():
        learned = folder.learned()
        change = edit(folder, learned)
        contents = learned.contents(base)[0] if learned.photos else None
        folder.put(folder.classes_file, contents, change)
    return change


def _known(folder: Folder, learned: Learned, name: str) -> str:
    name = as_text(str(name))
    if found := [label for label in learned.counts if labels.key(label) == labels.key(name)]:
        return found[0]
    for task in folder.tasks():
        if name in task.labels:
            raise InputError(
                f"{name!r} belongs to the task {task.name!r}, whose answers never change. Remove "
                "the task, and learn its photos without --task."
            )
    raise unknown("class", name, learned.counts)


def _target(name: str, known: Iterable[str]) -> str:
    if not (name := labels.tidy(as_text(str(name)))):
        raise InputError("A class needs a name that is not empty.")
    return labels.one_spelling([name], known)[name]


def _photos_of(learned: Learned, label: str) -> list[bytes]:
    return [digest for digest, (own, _) in learned.photos.items() if own == label]


def _relabel(learned: Learned, digests: Iterable[bytes], label: str) -> None:
    for digest in digests:
        learned.photos[digest] = (label, learned.photos[digest][1])
