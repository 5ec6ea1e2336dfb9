"""Finding photos and their labels in folders as people keep them."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
from PIL.Image import Image

from clnb.errors import InputError
from clnb.lifelong.labels import one_spelling, placeholders, split_named, tidy
from clnb.lifelong.photos import Skipped, from_array, named_as_photo
from clnb.lifelong.table import read_rows

MAX_FILES = 200_000
MAX_CLASSES = 5_000
NOT_A_PHOTO = "not named as a photo"
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r"}


def as_text(name: str) -> str:
    """One spelling for a name: macOS splits accents off, and old disks hold bytes of any kind."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


@dataclass
class Labelled:
    """Each class's files, and the files that belong to none."""

    classes: dict[str, list[Path]] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    set_aside: dict[str, "Labelled"] = field(default_factory=dict)
    """The source's `val` and `test` photos, if these are its training photos."""

    def pairs(self) -> list[tuple[Path, str]]:
        """Each file with its label."""
        return [(path, label) for label, files in self.classes.items() for path in files]

    def files_of(self, label: str) -> list[Path]:
        """The list of a class, which is added if it is new."""
        return self.classes.setdefault(as_text(label), [])


def _entries(folder: Path) -> list[Path]:
    names = (entry.name for entry in folder.iterdir())
    return [folder / n for n in sorted(names) if n[0] != "." and n.lower() not in _CLUTTER]


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in order, without hidden files and systems' clutter."""
    seen: set[Path] = set()
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        if not path.is_dir():
            yield path
        elif (real := path.resolve()) not in seen:  # links may form a loop
            seen.add(real)
            _check_count(len(seen), folder)
            waiting += reversed(_entries(path))


def _check_count(count: int, source: Path) -> None:
    if count > MAX_FILES:
        raise InputError(f"{source} goes over the limit of {MAX_FILES:,} files. Use fewer at once.")


def find_photos(given: Iterable[str | Path | Image | np.ndarray]) -> list[Path | Image]:
    """The files and images that are given, and the photos in the folders that are given."""
    found: list[Path | Image] = []
    for item in given:
        if isinstance(item, np.ndarray):
            found += from_array(item)
            continue
        if isinstance(item, Image):
            item.load()  # here, as two threads may not read one file at once
            found.append(item)
            continue
        path, before = _existing(item), len(found)
        for count, file in enumerate(walk(path), before + 1):
            _check_count(count, path)
            if file == path or named_as_photo(file.name):
                found.append(file)
        if len(found) == before:
            raise InputError(f"{path} holds no photos.")
    return found


def _existing(name: str | Path) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"Expected a path, or to predict an image, not {type(name).__name__}.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on "~x.jpg")
    if not name or not path.exists():
        raise InputError(f"There is no file or folder {str(name)!r}.")
    return path


def find_labelled(source: str | Path) -> Labelled:
    """A task's classes: those of `find_splits` that are meant for training."""
    found = for_training(source)
    if len(found.classes) < 2:
        how = (
            "one subfolder a class" if Path(source).is_dir() else "a path and a label on each line"
        )
        raise InputError(
            f"{source} has only one class, {next(iter(found.classes))!r}. A task needs two or "
            f"more: {how}. Without --task, one is enough."
        )
    return found


def for_training(source: str | Path) -> Labelled:
    """The photos to learn from. The other splits are in its `set_aside`."""
    splits = find_splits(source)
    if not (found := splits.pop("train", None)):
        raise InputError(f"{source} has only photos for {' and '.join(splits)}, and none to train.")
    found.set_aside = splits
    return found


def find_splits(source: str | Path) -> dict[str, Labelled]:
    """The classes of a folder with one subfolder a class, or of a CSV of paths and labels.

    They come under `train`, `val` and `test`. A source that names no split is all `train`.
    """
    source = _existing(source)
    splits = _folder_splits(source) if source.is_dir() else _from_table(source)
    for found in splits.values():
        found.classes = dict(sorted(found.classes.items()))
        if empty := [label for label, files in found.classes.items() if not files]:
            raise InputError(
                f"{source} has no photos in {', '.join(map(repr, empty[:10]))}. "
                "Every subfolder is a class: add photos to it, or remove it."
            )
        if len(found.classes) > MAX_CLASSES:
            raise InputError(
                f"{source} has {len(found.classes):,} classes, over the limit of {MAX_CLASSES:,}."
            )
    if not (splits := {name: found for name, found in splits.items() if found.classes}):
        how = "one subfolder a class" if source.is_dir() else "a path and a label on each line"
        raise InputError(f"{source} has no classes. It needs {how}, even for a single class.")
    return splits


def _folder_splits(folder: Path) -> dict[str, Labelled]:
    subfolders = [entry for entry in _entries(folder) if entry.is_dir()]
    named = {path: split for path in subfolders if (split := split_named(path.name))}
    # `train` alone is not enough to tell: it may stand beside `bus` and `car`.
    if len(set(named.values())) > 1 or (named and len(subfolders) == 1 and _nests(subfolders[0])):
        splits: dict[str, Labelled] = {}
        for path, split in named.items():
            _add_folder(splits.setdefault(split, Labelled()), path)
        return splits
    if len(subfolders) == 1 and _nests(subfolders[0]):
        raise InputError(
            f"{folder} has only one class, {subfolders[0].name!r}. If the classes are the "
            f"folders inside it, learn from {subfolders[0]}."
        )
    return {"train": _add_folder(Labelled(), folder)}


def _nests(folder: Path) -> bool:
    return sum(path.is_dir() for path in _entries(folder)) > 1


def _add_folder(found: Labelled, folder: Path) -> Labelled:
    count = 0
    for entry in _entries(folder):
        files = found.files_of(entry.name) if entry.is_dir() else None
        for file in walk(entry):
            _check_count(count := count + 1, folder)
            if not named_as_photo(file.name):
                found.skipped.append(Skipped(str(file), NOT_A_PHOTO))
            elif files is None:
                found.skipped.append(Skipped(str(file), "in no class's folder"))
            else:
                files.append(file)
    return found


def _from_table(table: Path) -> dict[str, Labelled]:
    first = islice(read_rows(table), MAX_FILES + 1)
    rows = [(line, name, tidy(label), split) for line, name, label, split in first]
    _check_count(len(rows), table)
    blank = {"", *placeholders(label for _, _, label, _ in rows)}
    spellings = one_spelling(label for _, name, label, _ in rows if name and label not in blank)
    splits: dict[str, Labelled] = {}
    labels: dict[Path, str] = {}
    for line, name, label, word in rows:
        if not (split := split_named(word or "train")):
            raise InputError(f"{table}, line {line}: the split {word!r} is not train, val or test.")
        found, path = splits.setdefault(split, Labelled()), table.parent / name
        if "\\" in name and not path.exists():  # written on Windows
            path = table.parent / name.replace("\\", "/")
        if not name or label in blank:
            missing = f"label{f', only {label}' * bool(label)}" if name else "path"
            found.skipped.append(Skipped(f"{table}, line {line}", f"has no {missing}"))
        elif path not in labels:
            labels[path] = spellings[label]
            found.files_of(labels[path]).append(path)
        elif labels[path] != spellings[label]:
            raise InputError(
                f"{table}, line {line}: {name} is labelled both {labels[path]!r} and {label!r}."
            )
    if labels and not any(path.exists() for path in labels):
        raise InputError(
            f"None of the photos in {table} exists, such as {next(iter(labels))}. "
            "Paths start from the folder that holds the CSV."
        )
    return splits
