"""Finding photos or texts, and their labels, in folders and tables as people keep them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Image

from clnb.errors import InputError
from clnb.lifelong.labels import class_name, one_spelling, placeholders, split_named, tidy
from clnb.lifelong.photos import Photo, Skipped, from_array, named_as_photo
from clnb.lifelong.table import Row, holds_texts, photo_rows, text_rows

MAX_FILES = 200_000
MAX_CLASSES = 5_000
NOT_A_PHOTO = "not named as a photo"
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "icon\r"}


class Text(NamedTuple):
    """A text, and where it stands if it came from a table."""

    words: str
    place: str = ""

    def __str__(self) -> str:
        return self.words


Item = Photo | Text


def place_of(item: Item) -> str:
    """Where to find a photo or a text again, if it has a place."""
    return item.place if isinstance(item, Text) else str(item) if isinstance(item, Path) else ""


@dataclass
class Labelled:
    """Each class's photos or texts, and those that belong to none."""

    classes: dict[str, list[Item]] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    set_aside: dict[str, "Labelled"] = field(default_factory=dict)
    """The source's `val` and `test` splits, if this is its training split."""

    def pairs(self) -> list[tuple[Item, str]]:
        """Each item with its label."""
        return [(item, label) for label, items in self.classes.items() for item in items]

    def items_of(self, label: str) -> list[Item]:
        """The list of a class, which is added if it is new."""
        return self.classes.setdefault(class_name(label), [])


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
        raise InputError(f"{source} goes over the limit of {MAX_FILES:,} files or rows. Split it.")


def find_items(given: Any, noun: str) -> list[Item]:
    """What a caller gives, one or several, for a model of photos or of texts."""
    one = isinstance(given, str | os.PathLike | bytes | bytearray | memoryview | Image)
    one |= isinstance(given, np.ndarray) and noun == "photo"
    several = [given] if one or not isinstance(given, Iterable) else given
    return _find_texts(several) if noun == "text" else find_photos(several)


def _find_texts(given: Iterable[Any]) -> list[Item]:
    """A string is always a text, so that what a service's users type cannot name its files."""
    found: list[Item] = []
    for item in given:
        if isinstance(item, str):
            found.append(Text(item))
        elif isinstance(item, os.PathLike):
            table = _table(_existing(item))
            found += [_text(table, row) for row in _limited(text_rows(table, False), table)]
        else:
            raise InputError(f"Expected a text or a CSV's Path, not {type(item).__name__}.")
    return found


def _text(table: Path, row: Row) -> Text:
    return Text(row.item, f"{table}, line {row.line}")


def _table(source: Path) -> Path:
    if source.is_dir():
        raise InputError(f"{source} is a folder, and a model of texts reads a CSV of them.")
    return source


def _limited(rows: Iterable[Row], table: Path) -> list[Row]:
    _check_count(len(first := list(islice(rows, MAX_FILES + 1))), table)
    return first


def find_photos(given: Iterable[Any]) -> list[Item]:
    """The files, images and files' bytes that are given, and the photos in the folders."""
    found: list[Item] = []
    for item in given:
        if isinstance(item, np.ndarray):
            found += from_array(item)
            continue
        if isinstance(item, bytes | bytearray | memoryview):
            found.append(bytes(item))
            continue
        if isinstance(item, Image):
            with suppress(OSError):  # a damaged one is named when it is read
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


def _existing(name: str | os.PathLike[str]) -> Path:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"Expected a path, or to predict an image, not {type(name).__name__}.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises on "~x.jpg")
    if not name or not path.exists():
        raise InputError(f"There is no file or folder {str(name)!r}.")
    return path


def noun_of(source: str | Path) -> str:
    """`"text"` or `"photo"`: what a source of labelled samples holds."""
    source = _existing(source)
    return "text" if source.is_file() and holds_texts(source) else "photo"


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


def for_training(source: str | Path, noun: str = "photo") -> Labelled:
    """The samples to learn from. The other splits are in its `set_aside`."""
    splits = find_splits(source, noun)
    if not (found := splits.pop("train", None)):
        raise InputError(
            f"{source} has only {noun}s for {' and '.join(splits)}, and none to train."
        )
    found.set_aside = splits
    return found


def find_splits(source: str | Path, noun: str = "photo") -> dict[str, Labelled]:
    """The classes of a folder with one subfolder a class, or of a CSV with labels.

    They come under `train`, `val` and `test`. A source that names no split is all `train`.
    """
    source = _existing(source)
    folder = source.is_dir() and noun == "photo"
    splits = _folder_splits(source) if folder else _from_table(_table(source), noun)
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
        how = "one subfolder a class" if folder else f"a {noun} and a label on each line"
        raise InputError(f"{source} has no classes. It needs {how}, even for a single class.")
    return splits


def _folder_splits(folder: Path) -> dict[str, Labelled]:
    subfolders = [entry for entry in _entries(folder) if entry.is_dir()]
    named = {path: split for path in subfolders if (split := split_named(path.name))}
    # `train` alone is not enough to tell: it may stand beside `bus` and `car`.
    if len(set(named.values())) > 1 or (named and len(subfolders) == 1 and _nests(subfolders[0])):
        for other in (path for path in subfolders if path not in named):
            if any(named_as_photo(file.name) for file in walk(other)):
                raise InputError(
                    f"{other} holds photos, and is in no split. If it is a class, move it into "
                    "the training folder. If not, move it away."
                )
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
        files = found.items_of(entry.name) if entry.is_dir() else None
        for file in walk(entry):
            _check_count(count := count + 1, folder)
            if not named_as_photo(file.name):
                found.skipped.append(Skipped(str(file), NOT_A_PHOTO))
            elif files is None:
                found.skipped.append(Skipped(str(file), "in no class's folder"))
            else:
                files.append(file)
    return found


def _from_table(table: Path, noun: str) -> dict[str, Labelled]:
    rows = _limited(text_rows(table) if noun == "text" else photo_rows(table), table)
    rows = [row._replace(label=tidy(row.label)) for row in rows]
    blank = {"", *placeholders(row.label for row in rows)}
    spellings = one_spelling(row.label for row in rows if row.item and row.label not in blank)
    splits: dict[str, Labelled] = {}
    labels: dict[Path, str] = {}
    for row in rows:
        place, label = f"{table}, line {row.line}", spellings.get(row.label, "")
        if not (split := split_named(row.split or "train")):
            raise InputError(f"{place}: the split {row.split!r} is not train, val or test.")
        found = splits.setdefault(split, Labelled())
        if not row.item:
            found.skipped.append(Skipped(place, f"has no {noun}"))
        elif not label:
            only = f", only {row.label}" if row.label else ""
            found.skipped.append(Skipped(place, f"has no label{only}"))
        elif noun == "text":
            found.items_of(label).append(_text(table, row))
        elif labels.setdefault(path := _photo_path(table, row.item), label) == label:
            found.items_of(label).append(path)
        else:
            raise InputError(
                f"{place}: {row.item} is labelled both {labels[path]!r} and {row.label!r}."
            )
    for found in splits.values():
        found.classes = {name: list(dict.fromkeys(own)) for name, own in found.classes.items()}
    if labels and not any(path.exists() for path in labels):
        raise InputError(
            f"None of the photos in {table} exists, such as {next(iter(labels))}. "
            "Paths start from the folder that holds the CSV."
        )
    return splits


def _photo_path(table: Path, name: str) -> Path:
    written_on_windows = "\\" in name and not (table.parent / name).exists()
    return table.parent / (name.replace("\\", "/") if written_on_windows else name)
