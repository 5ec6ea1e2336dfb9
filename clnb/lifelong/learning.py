"""`learn`: checking what was asked, and handing it to the classifier or to a new task."""

from pathlib import Path
from typing import Any

from clnb.errors import InputError
from clnb.lifelong import backbones
from clnb.lifelong.choices import Choices
from clnb.lifelong.folder import Folder, task_name
from clnb.lifelong.growing import grow
from clnb.lifelong.settings import BASE_SETTINGS, Settings
from clnb.lifelong.sources import find_labelled, for_training, noun_of
from clnb.settings import checked, declared


def learn(
    model: str | Path,
    photos: str | Path,
    task: str | None = None,
    *,
    backbone: Any = None,
    weights: str | Path | None = None,
    replace: bool = False,
    overrule: bool = False,
    dry_run: bool = False,
    progress: bool = True,
    device: str | None = None,
    **settings: Any,
) -> Any:
    """Learn from labelled photos or texts into a model folder, which is made if it is new.

    It returns a `Week`, or with `task` a `Report`. Print either.

    Args:
        model: the model folder. Nothing is written to it until all is learned.
        photos: a folder with one subfolder a class, or a CSV of labels and paths or texts.
        task: leave it out to grow the folder's one classifier. With a name, the photos become a
            task of their own, whose answers never change.
        backbone: for photos a name of timm's, or your own network: a module, a function that makes
            one, or `"file.py:function"`. For texts `"multilingual"`, or the name or the folder of
            a Sentence Transformers model. The folder's first samples fix it.
        weights: a safetensors file with the backbone's weights, in place of a download.
        replace: allow a task's name that the folder already has.
        overrule: take the labels as they are given, even where they were corrected.
        dry_run: say what would change, and store nothing.
        device: where a backbone for photos runs.
        settings: see `Settings`.
    """
    given = checked(declared(Settings), settings)
    chosen, folder = Settings(**given), Folder(model)
    name = None if task is None else task_name(task)
    choices = Choices(backbone, device, chosen.precision)
    _check_options(chosen, given, name, replace, overrule)
    folder.check_can_add(name, replace)
    noun = noun_of(photos)
    if folder.description.exists() and noun != folder.info().noun:
        hints = {"photo": "a CSV with the columns text and label", "text": "another model folder"}
        raise InputError(f"{folder.path} is a model of {folder.info().noun}s. Give {hints[noun]}.")
    idle = [*given, *(flag for flag, on in {"--task": name, "--weights": weights}.items() if on)]
    if noun == "text" and idle:
        raise InputError(f"{idle[0]} is for photos, and {photos} holds texts.")
    file = Path(weights).expanduser() if weights else None
    if name is None:
        found = for_training(photos, noun)
        prepared = backbones.prepared(folder, noun, choices, file, **given)
        return grow(folder, prepared, found, progress, overrule, dry_run)
    from clnb.lifelong.base import Base  # slow to import
    from clnb.lifelong.new_task import add_task, warn_of_lost_classes

    found = find_labelled(photos)
    if replace:
        warn_of_lost_classes(folder, name, found)
    base = Base.of(folder, backbone, file, given)
    return add_task(folder, base, found, name, chosen, choices, replace, progress, dry_run)


def _check_options(
    chosen: Settings, given: dict[str, Any], task: str | None, replace: bool, overrule: bool
) -> None:
    if chosen.keep == "calibration" and not chosen.epochs:
        raise InputError("keep=calibration needs epochs above 0.")
    if task and overrule:
        raise InputError("--overrule is for the classifier: a task keeps no corrections.")
    idle = sorted(given.keys() - {*BASE_SETTINGS, "precision"}) + (["--replace"] if replace else [])
    if idle and not task:
        raise InputError(f"{idle[0]} is for a task: add --task NAME, or leave it out.")
