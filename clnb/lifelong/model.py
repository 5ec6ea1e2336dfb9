"""Answering with a model folder."""

import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from clnb.lifelong import photos
from clnb.lifelong.folder import Folder
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import find_photos
from clnb.lifelong.task import Task, TaskInfo
from clnb.lifelong.workers import each_on_one_thread
from clnb.models.discriminant import Router
from clnb.models.pretrained import Backbone

Photo = str | Path | Image.Image


class Answer(NamedTuple):
    """What a model says of one photo. `confidence` is the label's probability within its task."""

    path: str
    task: str
    label: str
    confidence: float


class Model:
    """An open model folder, for answering many times.

    Args:
        folder: what `learn` wrote.
        backbone: your own network again, if the folder was made with one.
    """

    def __init__(self, folder: str | Path, backbone: Backbone | None = None) -> None:
        self.folder = Folder(folder)
        self.base = self.folder.base(backbone)
        self._loaded: dict[str, tuple[TaskInfo, Task]] = {}
        self._versions: dict[str, tuple[int, int]] = {}

    def tasks(self, task: str | None = None) -> list[tuple[TaskInfo, Task]]:
        """One task or all of them, as the folder holds them now."""
        names = self.folder.names() if task is None else [task]
        for name in names:
            status = self.folder.existing(name).stat()
            if self._versions.get(name) != (version := (status.st_ino, status.st_mtime_ns)):
                self._loaded[name] = self.folder.task(name, self.base)
                self._versions[name] = version
        return [self._loaded[name] for name in names]

    def predict(self, paths: Photo | Iterable[Photo], task: str | None = None) -> list[Answer]:
        """The answers for files, folders or PIL images. A damaged file gets a warning instead."""
        answers = []
        for answer in self.answers(paths, task):
            if isinstance(answer, Skipped):
                warnings.warn(f"Skipped {answer.path}: {answer.reason}", stacklevel=2)
            else:
                answers.append(answer)
        return answers

    def answers(
        self, paths: Photo | Iterable[Photo], task: str | None = None
    ) -> Iterator[Answer | Skipped]:
        """As `predict`, but one at a time, with the skipped files in their places."""
        given = [paths] if isinstance(paths, str | Path | Image.Image) else paths
        found = find_photos(given)
        photos.readable_formats()
        tasks = self.tasks(task)
        router = Router([task.cloud for _, task in tasks]) if len(tasks) > 1 else None
        return each_on_one_thread(partial(self._answer, tasks, router), found)

    def _answer(
        self, tasks: list[tuple[TaskInfo, Task]], router: Router | None, photo: Path | Image.Image
    ) -> Answer | Skipped:
        """Each photo runs alone, as the size of a batch would change how sums are rounded."""
        size = self.base.info.size
        pixels = photos.read(photo, size) if isinstance(photo, Path) else photos.square(photo, size)
        if isinstance(pixels, Skipped):
            return pixels
        started = self.base.start(pixels[None])
        needs_plain = router is not None or tasks[0][1].late is None
        features = self.base.late(started.clone()) if needs_plain else None
        info, task = tasks[0 if router is None else router(features).item()]
        confidence, label = task(started, features)[0].softmax(0).max(0)
        path = str(photo) if isinstance(photo, Path) else ""
        return Answer(path, info.name, info.labels[label], confidence.item())


def predict(
    model: str | Path,
    paths: Photo | Iterable[Photo],
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
) -> list[Answer]:
    """Label photos with a model folder. Without `task`, each photo's task is inferred."""
    return Model(model, backbone).predict(paths, task)
