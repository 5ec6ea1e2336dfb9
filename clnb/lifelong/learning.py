"""Adding a task to a model folder."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from clnb.errors import Diverged, InputError
from clnb.experiment.machine import versions
from clnb.lifelong.base import Base
from clnb.lifelong.cache import Cache, cached
from clnb.lifelong.folder import Folder, task_name
from clnb.lifelong.report import Report, percent_right
from clnb.lifelong.settings import BASE_SETTINGS, Settings
from clnb.lifelong.sources import find_labelled
from clnb.lifelong.task import Kind, Task, TaskInfo
from clnb.lifelong.training import Trainer, hold_out
from clnb.models.pretrained import DEFAULT, Backbone
from clnb.settings import checked, declared


def learn(
    model: str | Path,
    photos: str | Path,
    task: str,
    *,
    backbone: Backbone | None = None,
    weights: str | Path | None = None,
    replace: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Report:
    """Learn a task from photos and add it to a model folder, which is made if it is new.

    Args:
        model: the model folder. Nothing is written to it until the task is learned.
        photos: a folder with one subfolder a class, or a CSV of paths and labels.
        task: the task's name.
        backbone: a name of timm's, or your own network: a module, a function that makes one, or
            `"file.py:function"`. The folder's first task fixes it.
        weights: a safetensors file with the backbone's weights, in place of a download.
        replace: allow a name that the folder already has.
        settings: see `Settings`.
    """
    given = checked(declared(Settings), settings)
    chosen = Settings(**given)
    if chosen.keep == "calibration" and not chosen.epochs:
        raise InputError("keep=calibration needs epochs above 0.")
    folder, name = Folder(model), task_name(task)
    folder.check_can_add(name, replace)
    found = find_labelled(photos)
    base = _base(folder, backbone, Path(weights).expanduser() if weights else None, given)
    labels = list(found.classes)

    # With nothing held out, calibration cannot show that it is better.
    calibrate = chosen.epochs > 0 and (chosen.holdout > 0 or chosen.keep == "calibration")
    with cached(base, list(found.classes.values()), calibrate, progress) as cache:
        counts = _count(cache, found.classes)
        training, held = hold_out(cache, chosen)
        trainer = Trainer(cache, training, chosen)
        with torch.enable_grad():
            candidates: dict[Kind, Task] = {"linear": trainer.linear()}
            if calibrate:
                candidates["calibration"] = trainer.calibration(base.late, progress)
        truth = [labels[number] for number in trainer.y[held].tolist()]
        answers = {
            kind: Counter(zip(truth, (labels[n] for n in trainer.guesses(c, held)), strict=True))
            for kind, c in candidates.items()
        }

    scores = {kind: percent_right(pairs) for kind, pairs in answers.items()}
    kept = _choose(candidates, scores, chosen)
    info = TaskInfo(
        name=name,
        labels=labels,
        kind=kept,
        photos=len(cache.classes),
        accuracy=scores[kept],
        settings={k: v for k, v in asdict(chosen).items() if k not in BASE_SETTINGS},
        versions=versions(),
        base=base.info.identity,
    )
    base_bytes = 0 if folder.description.exists() else len(base.weights or b"")
    task_bytes = folder.add(base, info, candidates[kept], replace)
    return Report(
        name, counts, answers, kept, cache.skipped + found.skipped, task_bytes, base_bytes
    )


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
                f"{folder.path} has {name}={value}, which its first task fixed. "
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
