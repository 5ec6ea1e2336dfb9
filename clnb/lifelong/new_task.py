"""Adding a task to a model folder."""

import sqlite3
import warnings
from collections import Counter
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import asdict

import numpy as np
import torch

from clnb.data.row_store import Rows
from clnb.errors import Diverged, InputError
from clnb.experiment.machine import versions
from clnb.lifelong import changes
from clnb.lifelong.base import Base
from clnb.lifelong.choices import Choices
from clnb.lifelong.encoding import shown
from clnb.lifelong.folder import Folder
from clnb.lifelong.growing import check_readable
from clnb.lifelong.headers import MARK, Kind, TaskInfo
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import DRY_RUN, Pairs, Report, cautions, percent_right
from clnb.lifelong.settings import BASE_SETTINGS, Settings
from clnb.lifelong.sources import Labelled
from clnb.lifelong.task import Task
from clnb.lifelong.tensors import pack
from clnb.lifelong.training import Encoded, Trainer, hold_out


def warn_of_lost_classes(folder: Folder, name: str, found: Labelled) -> None:
    """Name the classes which a task has and these photos lack."""
    with suppress(InputError):  # a new task, or a damaged one, which is there to be replaced
        known = folder.task(folder.task_file(name))[0].labels
        if lost := ", ".join(repr(label) for label in known if label not in found.classes):
            warnings.warn(
                f"Replacing {name!r} loses its classes {lost}. To add classes and keep the old "
                "ones, learn without --task. `clnb history --undo` brings the old task back.",
                stacklevel=3,
            )


def add_task(
    folder: Folder,
    base: Base,
    found: Labelled,
    name: str,
    chosen: Settings,
    choices: Choices,
    replace: bool,
    progress: bool,
    dry_run: bool,
) -> Report:
    """Train a task, and store it."""
    labels = list(found.classes)
    with ExitStack() as scratch:
        photos, marks, skipped = _encode(base, found, chosen, choices, progress, scratch)
        task, kept, answers = _train(photos, labels, base, chosen, progress)
    counts = dict(zip(labels, photos.y.bincount().tolist(), strict=True))
    arrays = {name: tensor.numpy() for name, tensor in task.tensors().items()} | {"marks": marks}

    with nullcontext() if dry_run else folder.changing():
        folder.check_can_add(name, replace)
        info = TaskInfo(
            name=name,
            labels=labels,
            kind=kept,
            photos=len(photos.y),
            counts=list(counts.values()),
            accuracy=percent_right(answers[kept]),
            settings={k: v for k, v in asdict(chosen).items() if k not in BASE_SETTINGS},
            versions=versions(),
            base=base.info.identity,
            number=_number(folder, name),
        )
        file, files = pack(info.model_dump(), arrays), folder.lacking(base.info, base.files)
        if not dry_run:
            folder.write(files | changes.of_task(folder, f"learning the task {name!r}", name, file))

    notes = cautions(counts, found, "photo")
    if len(folder.task_files()) > 1:
        notes.append("The scores are with the task given. `clnb evaluate` scores without it.")
    notes += [DRY_RUN] if dry_run else []
    base_bytes = sum(map(len, filter(None, files.values())))
    skipped += found.skipped
    return Report(name, counts, answers, kept, skipped, len(file), base_bytes, notes)


def _encode(
    base: Base,
    found: Labelled,
    chosen: Settings,
    choices: Choices,
    progress: bool,
    scratch: ExitStack,
) -> tuple[Encoded, np.ndarray, list[Skipped]]:
    """What calibration needs of a photo is large, so it waits on disk until `scratch` closes."""

    def work(pixels: torch.Tensor) -> list[torch.Tensor]:
        started, features = base.stages(pixels)
        return [features, features, started]

    # With nothing held out, calibration cannot show that it is better.
    hopeful = chosen.keep == "better" and chosen.epochs and chosen.holdout
    numbers = {label: number for number, label in enumerate(found.classes)}
    labels: list[str] = []
    pairs, features, marks, skipped = found.pairs(), [], bytearray(), []
    outcomes = base.run(work, [path for path, _ in pairs], base.runtime(choices))
    started = None
    for (_, label), read in zip(
        pairs, shown(outcomes, "Reading", len(pairs), progress), strict=True
    ):
        if isinstance(read, Skipped):
            skipped.append(read)
            continue
        if hopeful or chosen.keep == "calibration":
            if started is None:
                scratch.callback((started := Rows(read.more[1].shape, torch.float16)).close)
            try:
                started.put([len(labels)], torch.tensor(read.more[1][None]))
            except sqlite3.Error as error:
                raise InputError(
                    f"Cannot keep scratch files: {error}. Name a roomier folder in TMPDIR."
                ) from error
        features.append(torch.tensor(read.more[0]))
        labels.append(label)
        marks += read.digest[:MARK]
    base.cpu()
    check_readable(found, set(labels), skipped)
    photos = Encoded(torch.stack(features), torch.tensor([numbers[n] for n in labels]), started)
    return photos, np.frombuffer(marks, np.uint8).reshape(-1, MARK), skipped


@torch.enable_grad()
def _train(
    photos: Encoded, labels: list[str], base: Base, chosen: Settings, progress: bool
) -> tuple[Task, Kind, dict[Kind, Pairs]]:
    """The better candidate, trained on all the photos, and each one's held-out answers."""
    training, held = hold_out(photos, chosen)
    trainer = Trainer(photos, training, chosen)

    def score(task: Task) -> Pairs:
        said = zip(photos.y[held].tolist(), trainer.guesses(task, held), strict=True)
        return Counter((labels[true], labels[guess]) for true, guess in said)

    candidates: dict[Kind, Task] = {"linear": trainer.linear()}
    answers = {kind: score(task) for kind, task in candidates.items()}
    if chosen.keep == "calibration" or (photos.started and _leaves_room(answers["linear"])):
        candidates["calibration"] = trainer.calibration(base.late, progress)
        answers["calibration"] = score(candidates["calibration"])
    scores = {kind: percent_right(pairs) for kind, pairs in answers.items()}
    kept = _choose(candidates, scores, chosen)
    if len(held):
        everyone = Trainer(photos, torch.arange(len(photos.y)), chosen)
        candidates = {"linear": everyone.linear()}
        if kept == "calibration":
            candidates = {kept: everyone.calibration(base.late, progress)}
        _choose(candidates, scores, chosen)
    return candidates[kept], kept, answers


def _number(folder: Folder, name: str) -> int:
    """A task's place in the order of learning. One that is replaced keeps its own."""
    numbers = {}
    for file in folder.task_files():
        with suppress(InputError):  # a damaged task must not cost the new one
            numbers[file] = folder.task(file)[0].number
    return numbers.get(folder.task_file(name), max(numbers.values(), default=0) + 1)


def _leaves_room(pairs: Pairs) -> bool:
    """Calibration has won only where the head is often wrong, as on images unlike photos."""
    wrong = sum(count for (true, said), count in pairs.items() if true != said)
    return wrong >= max(3, 0.1 * pairs.total())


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
