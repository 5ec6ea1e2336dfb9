"""`learn`, and adding a task to a model folder."""

import warnings
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from clnb.errors import Diverged, InputError
from clnb.experiment.machine import versions
from clnb.lifelong.base import FORMAT, Base
from clnb.lifelong.cache import Cache, cached
from clnb.lifelong.encoding import runtime_for
from clnb.lifelong.folder import Folder, task_name
from clnb.lifelong.growing import grow
from clnb.lifelong.report import Report, cautions, percent_right
from clnb.lifelong.settings import BASE_SETTINGS, Settings
from clnb.lifelong.sources import Labelled, find_labelled, for_training
from clnb.lifelong.task import CORRECTED, Kind, Task, TaskInfo
from clnb.lifelong.training import Trainer, hold_out
from clnb.models.pretrained import DEFAULT, Backbone
from clnb.settings import checked, declared


def learn(
    model: str | Path,
    photos: str | Path,
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
    weights: str | Path | None = None,
    replace: bool = False,
    progress: bool = True,
    device: str | None = None,
    **settings: Any,
) -> Any:
    """Learn from labelled photos into a model folder, which is made if it is new.

    It returns a `Week`, or with `task` a `Report`. Print either.

    Args:
        model: the model folder. Nothing is written to it until the photos are learned.
        photos: a folder with one subfolder a class, or a CSV of paths and labels.
        task: leave it out to grow the folder's one classifier. With a name, the photos become a
            task of their own, whose answers never change.
        backbone: a name of timm's, or your own network: a module, a function that makes one, or
            `"file.py:function"`. The folder's first task fixes it.
        weights: a safetensors file with the backbone's weights, in place of a download.
        replace: allow a task's name that the folder already has.
        device: where the backbone runs. The default is the best one present.
        settings: see `Settings`.
    """
    given = checked(declared(Settings), settings)
    chosen = Settings(**given)
    if chosen.keep == "calibration" and not chosen.epochs:
        raise InputError("keep=calibration needs epochs above 0.")
    folder, name = Folder(model), None if task is None else task_name(task)
    if name is None and (idle := given.keys() - {*BASE_SETTINGS, "precision"} or replace):
        what = "--replace" if idle is True else min(idle)  # type: ignore[arg-type]
        raise InputError(f"{what} is for a task: add --task NAME, or leave it out.")
    folder.check_can_add(name, replace)
    found = for_training(photos) if name is None else find_labelled(photos)
    if name and replace and (lost := lost_by_replacing(folder, name, found)):
        warnings.warn(f"{lost} `clnb classes --undo` brings the old task back.", stacklevel=2)
    base = _base(folder, backbone, Path(weights).expanduser() if weights else None, given)
    if name is None:
        return grow(folder, base, found, runtime_for(base, device, chosen.precision), progress)
    return _add_task(folder, base, found, name, chosen, replace, progress, device)


def lost_by_replacing(folder: Folder, name: str, found: Labelled) -> str:
    """A sentence that names the classes which a task has and these photos lack, if any."""
    try:
        known = [label for task in folder.tasks() if task.name == name for label in task.labels]
    except InputError:  # a new folder, or a damaged task, which is there to be replaced
        return ""
    lost = ", ".join(repr(label) for label in known if label not in found.classes)
    return lost and (
        f"Replacing {name!r} loses its classes {lost}: these photos have none of them. "
        "To add classes and keep the old ones, learn without --task."
    )


def _add_task(
    folder: Folder,
    base: Base,
    found: Labelled,
    name: str,
    chosen: Settings,
    replace: bool,
    progress: bool,
    device: str | None,
) -> Report:
    labels, files = list(found.classes), list(found.classes.values())
    # With nothing held out, calibration cannot show that it is better.
    insisted = chosen.keep == "calibration"
    calibrate = insisted or (chosen.epochs > 0 and chosen.holdout > 0 and chosen.keep == "better")
    with cached(base, files, calibrate, progress, device, chosen.precision) as cache:
        counts = _count(cache, found.classes)
        training, held = hold_out(cache, chosen)
        trainer = Trainer(cache, training, chosen)
        truth = [labels[number] for number in trainer.y[held].tolist()]

        def score(task: Task) -> Counter[tuple[str, str]]:
            return Counter(
                zip(truth, (labels[n] for n in trainer.guesses(task, held)), strict=True)
            )

        with torch.enable_grad():
            candidates: dict[Kind, Task] = {"linear": trainer.linear()}
            answers: dict[Kind, Counter[tuple[str, str]]] = {"linear": score(candidates["linear"])}
            if insisted or (calibrate and _leaves_room(answers["linear"])):
                candidates["calibration"] = trainer.calibration(base.late, progress)
                answers["calibration"] = score(candidates["calibration"])
            scores = {kind: percent_right(pairs) for kind, pairs in answers.items()}
            kept = _choose(candidates, scores, chosen)
            if len(held):
                everyone = Trainer(cache, torch.arange(len(cache.classes)), chosen)
                candidates = {"linear": everyone.linear()}
                if kept == "calibration":
                    candidates = {kept: everyone.calibration(base.late, progress)}
                _choose(candidates, scores, chosen)

    info = TaskInfo(
        format=CORRECTED if kept == "calibration" and chosen.rank else FORMAT,
        name=name,
        labels=labels,
        kind=kept,
        photos=len(cache.classes),
        counts=list(counts.values()),
        accuracy=scores[kept],
        settings={k: v for k, v in asdict(chosen).items() if k not in BASE_SETTINGS},
        versions=versions(),
        base=base.info.identity,
    )
    base_bytes = 0 if folder.description.exists() else len(base.weights or b"")
    task_bytes = folder.add(base, info, candidates[kept], replace)
    skipped, notes = cache.skipped + found.skipped, cautions(counts, found)
    if len(folder.task_files()) > 1:
        notes.append("The scores are with the task given. `clnb evaluate` scores without it.")
    return Report(name, counts, answers, kept, skipped, task_bytes, base_bytes, notes)


def _leaves_room(pairs: Counter[tuple[str, str]]) -> bool:
    """Calibration has won only where the head is often wrong, as on images unlike photos."""
    wrong = sum(count for (true, said), count in pairs.items() if true != said)
    return wrong >= max(3, 0.1 * pairs.total())


def _base(
    folder: Folder, backbone: Backbone | None, weights: Path | None, given: dict[str, Any]
) -> Base:
    if not folder.description.exists():
        return Base.new(DEFAULT if backbone is None else backbone, weights, Settings(**given))
    info = folder.info()
    fixed = {name: getattr(info, name) for name in BASE_SETTINGS}
    for name, value in fixed.items():
        if given.get(name) not in (None, value):
            raise InputError(
                f"{folder.path} has {name}={value}, which its first photos fixed. "
                "Leave the setting out, or start another model folder."
            )
    base = folder.base(backbone)
    if weights:
        again = Base.new(
            info.backbone if backbone is None else backbone, weights, Settings(**fixed)
        )
        if again.info.sha256 != info.sha256:
            raise InputError(
                f"{folder.path} has other weights than {weights}, and its tasks share them. "
                "Leave --weights out, or start another model folder."
            )
    return base


def _count(cache: Cache, classes: dict[str, list[Path]]) -> dict[str, int]:
    counts = Counter(cache.classes)
    for number, (label, files) in enumerate(classes.items()):
        if not counts[number]:
            reason = dict(cache.skipped)[str(files[0])]
            raise InputError(f"No photo of the class {label!r} is readable. {files[0]}: {reason}.")
    return {label: counts[number] for number, label in enumerate(classes)}


def _choose(
    candidates: dict[Kind, Task], scores: dict[Kind, float | None], settings: Settings
) -> Kind:
    usable = [
        kind
        for kind, task in candidates.items()
        if settings.keep in ("better", kind)
        and all(tensor.isfinite().all() for tensor in task.tensors().values())
    ]
    if not usable:
        raise Diverged("Training gave weights that are not finite numbers. Try a lower lr.")
    return max(usable, key=lambda kind: scores[kind] or 0)  # the first of equals: the linear head
