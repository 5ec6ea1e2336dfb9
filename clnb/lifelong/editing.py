"""Correcting a model folder: its classes, single samples, and its tasks."""

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from clnb.errors import InputError, unknown
from clnb.lifelong import changes, labels
from clnb.lifelong.arranging import merged
from clnb.lifelong.encoding import digest_of
from clnb.lifelong.folder import Folder
from clnb.lifelong.labels import as_text, class_name, key
from clnb.lifelong.learned import ID_DIGITS, Learned
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import counted
from clnb.lifelong.sources import find_items, place_of


def rename_class(model: str | Path, old: str, new: str) -> str:
    """Rename a class. If a class has the new name, the two become one. Returns what it did."""

    def edit(folder: Folder, learned: Learned) -> str:
        source = known_class(folder, learned.counts, old)
        target = _spelling(new, learned.counts.keys() - {source})
        merges = target != source and target in learned.counts
        digests = learned.of_class(source)
        parts = learned.parts(digests)
        if merges:
            others = learned.of_class(target)
            parts, digests = np.concatenate(merged(parts, learned.parts(others))), digests + others
        for digest, part in zip(digests, parts.tolist(), strict=True):
            learned.correct(digest, target, part)
        former = {name: target if now == source else now for name, now in learned.renamed.items()}
        learned.renamed = former | {key(source): target}
        learned.renamed.pop(key(target), None)
        if merges:
            return f"merging {source!r} into {target!r}"
        return f"renaming {source!r} to {target!r}"

    return _change(model, edit)


def move(model: str | Path, photos: Any, to: str, *, new: bool = False) -> str:
    """Move learned photos or texts, or their ids, to a class. Returns what it did.

    `new` allows a class that the model does not have yet.
    """

    def edit(folder: Folder, learned: Learned) -> str:
        digests = _find(folder, photos, learned.table()[0])
        try:
            target = _spelling(to, learned.counts)
            target = target if new else known_class(folder, learned.counts, target)
        except InputError as error:
            raise InputError(f"{error} Only --new makes a new class.") from None
        learned.renamed.pop(key(target), None)
        for digest in digests:
            learned.correct(digest, target)
        return f"moving {counted(len(digests), folder.info().noun)} to {target!r}"

    return _change(model, edit)


def remove_class(model: str | Path, name: str, *, erase: bool = False) -> str:
    """Remove a class. The classifier is then as if it had never been learned. Returns what it did.

    With `erase` the class leaves the history too, even if it was removed before.
    """

    def edit(folder: Folder, learned: Learned) -> str:
        label = known_class(folder, learned.counts, name)
        for digest in learned.of_class(label):
            learned.correct(digest, "")
        return f"removing {label!r}"

    def choose(folder: Folder, states: list[Learned]) -> tuple[set[bytes], set[str], str]:
        now, every = states[0], {label for state in states for label in state.counts}
        refused = {k for sample in now.samples.values() for k in sample.refused}
        label = known_class(folder, [*now.counts, *sorted(every), *refused], name)
        if key(label) in now.renamed:
            raise InputError(f"{label!r} is now {now.renamed[key(label)]!r}. Name that class.")
        keys = {key(label), *(old for old, new in now.renamed.items() if key(new) == key(label))}
        names = keys | {each for each in every if key(each) in keys}
        digests = {
            digest
            for state in states
            for digest, sample in state.samples.items()
            if sample.label in names or keys & set(sample.refused)
        }
        elsewhere = {d for d, sample in now.samples.items() if sample.label not in {"", *names}}
        return digests - elsewhere, names, f"erasing {label!r}"

    return _erase(model, choose) if erase else _change(model, edit)


def forget(model: str | Path, photos: Any, *, erase: bool = False) -> str:
    """Remove learned photos or texts, or those with these ids. Returns what it did.

    With `erase` they leave the history too, even if they were removed before.
    """

    def edit(folder: Folder, learned: Learned) -> str:
        digests = _find(folder, photos, learned.table()[0])
        for digest in digests:
            learned.correct(digest, "")
        return f"forgetting {counted(len(digests), folder.info().noun)}"

    def choose(folder: Folder, states: list[Learned]) -> tuple[set[bytes], set[str], str]:
        digests = _find(folder, photos, [digest for state in states for digest in state.samples])
        return digests, set(), f"erasing {counted(len(digests), folder.info().noun)}"

    return _erase(model, choose) if erase else _change(model, edit)


def remove(model: str | Path, task: str, *, erase: bool = False) -> None:
    """Remove a task, and with `erase` from the history too. Other tasks' answers do not change."""
    folder, name = Folder(model), as_text(task)
    folder.info()
    with folder.changing():
        file, erased = folder.task_file(name), erase and changes.erase_task(folder, name)
        if not (file.exists() or erased):
            raise folder.no_such_task(name)
        if erase:
            file.unlink(missing_ok=True)
        else:
            folder.write(changes.of_task(folder, f"removing the task {name!r}", name, None))


def _change(model: str | Path, edit: Callable[[Folder, Learned], str]) -> str:
    folder = Folder(model)
    base = folder.info().identity
    with folder.changing():
        before = Learned.stored(folder)
        change = edit(folder, after := before.copy())
        folder.write(changes.of_classes(folder, change, before, after, after.contents(base)[0]))
    return change


def _erase(
    model: str | Path, choose: Callable[[Folder, list[Learned]], tuple[set[bytes], set[str], str]]
) -> str:
    """`choose` is given today's samples and then the history's, and picks samples and names."""
    folder = Folder(model)
    base = folder.info().identity
    with folder.changing():
        now = Learned.stored(folder)
        digests, names, change = choose(folder, [now, *changes.earlier_classes(folder)])
        contents = changes.without(now, digests, names).contents(base)[0]
        changes.erase(folder, digests, names)  # first, so that after a kill it can be done again
        folder.write({folder.classes_file: contents})
    return change


def known_class(folder: Folder, known: Collection[str], name: str) -> str:
    """The class that a name spells."""
    name = as_text(str(name))
    if found := [label for label in known if key(label) == key(name)]:
        return found[0]
    for task in folder.tasks():
        if name in task.labels:
            raise InputError(
                f"{name!r} belongs to the task {task.name!r}, whose answers never change. Remove "
                "the task, and learn its photos without --task."
            )
    raise unknown("class", name, set(known))


def _spelling(name: str, known: Iterable[str]) -> str:
    name = class_name(labels.tidy(class_name(name)))
    return labels.one_spelling([name], known)[name]


def _find(folder: Folder, given: Any, known: Iterable[bytes]) -> set[bytes]:
    """The digests of samples that are given as they were learned, or by their ids."""
    info, ids = folder.info(), {digest.hex()[:ID_DIGITS]: digest for digest in known}
    found = set()
    for one in [given] if isinstance(given, str | bytes | os.PathLike) else given:
        if isinstance(one, str) and one in ids:
            found.add(ids[one])
            continue
        for item in find_items(one, info.noun):
            name = place_of(item) or f"this {info.noun}"
            if isinstance(digest := digest_of(item, info), Skipped):
                raise InputError(f"Cannot read {name}: {digest.reason}.")
            if ids.get(digest.hex()[:ID_DIGITS]) != digest:
                raise InputError(f"{folder.path} has not learned {name}. `clnb learn` adds it.")
            found.add(digest)
    if not found:
        raise InputError(f"Name at least one {info.noun}.")
    return found
