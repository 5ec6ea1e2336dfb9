"""A user's benchmark under a name that commands and plans can hold: a folder, or a function."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from clnb.data import custom, readers
from clnb.data.benchmark import Benchmark
from clnb.data.protocol import Form
from clnb.data.recipe import Recipe, split
from clnb.data.samples import Samples, every_fifth, fingerprint
from clnb.data.source import ImageSet
from clnb.data.streamed import ImageFiles, StreamedSamples
from clnb.data.task import Part
from clnb.errors import InputError
from clnb.imports import import_object

TEST_FOLDERS = ("test", "val", "valid", "validation")
LARGEST_SIDE = 224
MOST_BYTES_IN_MEMORY = 2e9
USUAL_TASKS = 5

Listing = tuple[tuple[Path, int, int, int], ...]
"""Each photo's path, class, size and time."""


def is_path(name: str) -> bool:
    """Whether a benchmark's name is `file.py:function`, or a folder's, which ends in a slash."""
    return ".py:" in name or name.endswith("/")


def anchored(name: str, folder: Path) -> str:
    """Such a name in full, counted from `folder`. It then works anywhere, and has one spelling."""
    path, colon, function = name.rpartition(":") if ".py:" in name else (name, "/", "")
    return f"{(folder / Path(path).expanduser()).resolve().as_posix()}{colon}{function}"


def of_function(name: str) -> Recipe:
    """The benchmark that `file.py:function` returns."""
    file = Path(name.rpartition(":")[0]).expanduser()
    made = _called(name, file.resolve(), file.read_bytes() if file.is_file() else b"")
    given = made.protocol
    options = asdict(made.options) | {"data_seed": None}
    like = given.name if made.shipped else given.like
    protocol = replace(
        given,
        name=anchored(name, Path()),
        like=like,
        tuning_tasks=0,
        defaults=given.defaults | options,
    )
    rules = [given.online, given.mean, given.std, given.augmentation, given.top5, made.labels]
    # A recipe's fingerprint comes from its sources. This one also covers what no setting shows.
    whole = ImageSet(*made.parts[0][1:], [], fingerprint(made.fingerprint, repr(rules)))
    return Recipe(protocol, [lambda: whole], lambda *_: list(made.parts), seeded=False)


@lru_cache(maxsize=2)
def _called(name: str, file: Path, text: bytes) -> Benchmark:
    """The function runs once for each version of its file."""
    make = import_object(name)
    try:
        made = make()
    except InputError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"{name} failed: {type(error).__name__}: {error}") from error
    if not isinstance(made, Benchmark):
        raise InputError(f"{name} must return a clnb.Benchmark, not a {type(made).__name__}.")
    return made


def of_folder(name: str) -> Recipe:
    """A folder of class folders, or one with such a folder `train` and perhaps one to test on."""
    root = Path(name).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"There is no folder {name}.")
    train, test = _splits(root)
    classes = readers.class_names(train)
    if len(classes) < 2:
        raise InputError(f"{train} needs a folder of images for each of two classes or more.")
    for stranger in set(readers.class_names(test) if test else ()) - set(classes):
        raise InputError(f"{test} has the class {stranger!r}, and {train} does not.")
    stamps = tuple((train / label).stat().st_mtime_ns for label in classes)
    side = _usual_side(train, tuple(classes), stamps)
    shape = 3, side, side
    plain = custom.suited_protocol(anchored(name, Path()), shape, Form(), {})
    defaults = plain.defaults | {"tasks": min(USUAL_TASKS, len(classes) // 2)}

    def load() -> ImageSet:
        listed = [_listing(folder, classes) for folder in (train, test) if folder]
        return _read(root, tuple(classes), shape, *listed)

    def as_one_task(images: ImageSet, seed: int, tuning: bool) -> list[Part]:
        return split(images, range(len(classes)), len(classes))

    return Recipe(replace(plain, defaults=defaults, divides=True), [load], as_one_task, False)


def _splits(root: Path) -> tuple[Path, Path | None]:
    folders = {name.casefold(): root / name for name in readers.class_names(root)}
    if "train" not in folders:
        return root, None
    for name in sorted(folders.keys() - {"train", *TEST_FOLDERS}):
        raise InputError(f"{folders[name]} is beside train/: move it in there, or out of {root}.")
    return folders["train"], next((folders[n] for n in TEST_FOLDERS if n in folders), None)


@lru_cache(maxsize=2)
def _usual_side(train: Path, classes: Sequence[str], stamps: object) -> int:
    """The median of some photos' shorter sides. `stamps` changes when a class's folder does."""
    paths, labels = readers.list_images(train, classes)
    for label in sorted(set(range(len(classes))) - set(labels)):
        raise InputError(f"{train / classes[label]} has no images.")
    sides = []
    for path in paths[:: len(paths) // 100 + 1]:
        with readers.reading(path), Image.open(path) as image:
            sides.append(min(image.size))
    return min(LARGEST_SIDE, int(np.median(sides)))


def _listing(folder: Path, classes: Sequence[str]) -> Listing:
    found = zip(*readers.list_images(folder, classes), strict=True)
    return tuple((path, label, (s := path.stat()).st_size, s.st_mtime_ns) for path, label in found)


@lru_cache(maxsize=1)
def _read(
    root: Path, classes: Sequence[str], shape: readers.Shape, train: Listing, test: Listing = ()
) -> ImageSet:
    paths, numbers, *_ = zip(*train, *test, strict=True)
    labels = np.array(numbers)
    digests = np.array([hashlib.sha256(path.read_bytes()).digest() for path in paths])
    held = np.arange(len(paths)) >= len(train) if test else every_fifth(labels, digests)
    for label in sorted(set(labels) - set(labels[held])):
        raise InputError(f"{root} has no photo of {classes[label]!r} to test on: add one.")
    names = np.array([os.fsencode(path.relative_to(root)) for path in paths])
    whole: Samples = StreamedSamples(ImageFiles(root, names, shape), torch.from_numpy(labels))
    if len(paths) * np.prod(shape) <= MOST_BYTES_IN_MEMORY:
        whole = Samples(*map(torch.cat, zip(*whole.in_order(256), strict=True)))
    order = np.lexsort((digests, labels))  # by content, so that the files' names change no run
    facts = repr([classes, shape, *(column[order].tolist() for column in (labels, held, digests))])
    learned, scored = (whole.take(order[held[order] == side]) for side in (False, True))
    return ImageSet(learned, scored, list(classes), fingerprint(facts))
