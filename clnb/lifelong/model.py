"""Answering with a model folder."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from clnb.errors import InputError
from clnb.lifelong.answering import Answering, ranked
from clnb.lifelong.classifier import FEWEST_SCORED
from clnb.lifelong.encoding import Read, runtime_for, through
from clnb.lifelong.folder import Folder
from clnb.lifelong.learned import Grown
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import find_photos
from clnb.lifelong.task import Task, TaskInfo
from clnb.models.pretrained import Backbone
from clnb.settings import Count, checked

Photo = str | Path | Image.Image | np.ndarray


class Answer(NamedTuple):
    """What a model says of one photo. `confidence` is the chance that the answer is right.

    `task` is empty for a class of the classifier. `label` is empty too if the photo was declined.
    """

    path: str
    task: str
    label: str
    confidence: float


class Model:
    """An open model folder, for answering many times.

    Args:
        folder: what `learn` wrote.
        backbone: your own network again, if the folder was made with one.
        device: where the quick path runs. The default is the best one present.
        exact: whether each photo runs alone on the CPU, for answers that repeat to the last bit.
            By default it does where a task may answer, unless `device` names a GPU.
        precision: of the quick path: `"auto"`, `"float32"` or `"bfloat16"`.
    """

    def __init__(
        self,
        folder: str | Path,
        backbone: Backbone | None = None,
        *,
        device: str | None = None,
        exact: bool | None = None,
        precision: str = "auto",
    ) -> None:
        self.folder = Folder(folder)
        self.base = self.folder.base(backbone)
        self.runtime = runtime_for(self.base, device, precision)
        elsewhere = device not in (None, "cpu", "auto")
        if exact and elsewhere:
            raise InputError(f"Exact answers are the CPU's, and the device is {device}.")
        self.exact = False if elsewhere else exact
        self._loaded: dict[str, Any] = {}
        self._versions: dict[str, tuple[int, int]] = {}

    def tasks(self, task: str | None = None) -> list[tuple[TaskInfo, Task]]:
        """One task or all of them, as the folder holds them now."""
        names = self.folder.names() if task is None else [task]
        for name in names:
            if self._is_new(name, self.folder.existing(name)):
                self._loaded[name] = self.folder.task(name, self.base)
        return [self._loaded[name] for name in names]

    def _is_new(self, name: str, file: Path) -> bool:
        status = file.stat()
        if self._versions.get(name) != (version := (status.st_ino, status.st_mtime_ns)):
            self._versions[name] = version
            self._loaded.pop(name, None)
        return name not in self._loaded

    def answering(self, task: str | None = None) -> Answering:
        """The network that answers for one task, or for the whole folder as it is now."""
        file = self.folder.classes_file
        if task is not None or not file.exists():
            return Answering(self.base, self.tasks(task), None).eval()
        if self._is_new("", file) and (stored := self.folder.classes()):
            self._loaded[""] = Grown.of(*stored)
        tasks = self.tasks() if self.folder.task_files() else []
        return Answering(self.base, tasks, self._loaded[""]).eval()

    def is_exact(self, answering: Answering) -> bool:
        """Whether each photo runs alone on the CPU."""
        return bool(answering.tasks) if self.exact is None else self.exact

    def outcomes(
        self, answering: Answering, found: Sequence[Any], progress: bool = False
    ) -> Iterator[Read | Skipped]:
        """Each photo's probabilities and strangeness."""
        exact = self.is_exact(answering)
        answering.to("cpu" if exact else self.runtime.device)
        runtime = None if exact else self.runtime
        return through(answering, found, self.base.info.size, runtime, progress)

    def predict(
        self,
        paths: Photo | Iterable[Photo],
        task: str | None = None,
        *,
        top: int = 1,
        unknown: bool = False,
    ) -> list[Answer]:
        """The answers for files, folders, PIL images or arrays. A damaged file gets a warning.

        Args:
            task: the task that answers. By default, all of the folder's classes compete.
            top: the answers for each photo, best first.
            unknown: whether a photo that is far from every class gets one answer with no label.
        """
        answers = []
        for answer in self.answers(paths, task, top=top, unknown=unknown):
            if isinstance(answer, Skipped):
                warnings.warn(f"Skipped {answer.path}: {answer.reason}", stacklevel=2)
            else:
                answers.append(answer)
        return answers

    def answers(
        self,
        paths: Photo | Iterable[Photo],
        task: str | None = None,
        *,
        top: int = 1,
        unknown: bool = False,
    ) -> Iterator[Answer | Skipped]:
        """As `predict`, but one at a time, with the skipped files in their places."""
        top = checked({"top": Count}, {"top": top})["top"]
        found = find_photos([paths] if isinstance(paths, Photo) else paths)
        answering = self.answering(task)
        if unknown and answering.classifier and answering.classifier.limit.isinf():
            raise InputError(
                f"To tell a stranger, it needs {FEWEST_SCORED} photos in classes of two or more."
            )

        def said(photo: Path | Image.Image, read: Read | Skipped) -> Iterator[Answer | Skipped]:
            path = str(photo) if isinstance(photo, Path) else ""
            if isinstance(read, Skipped):
                yield read
            elif unknown and read.result[1] > 1:
                yield Answer(path, "", "", 0.0)
            else:
                chances, _, may_answer = read.result
                for place in ranked(chances, may_answer)[:top]:
                    yield Answer(path, *answering.classes[place], chances[place].item())

        outcomes = zip(found, self.outcomes(answering, found), strict=True)
        return (answer for photo, read in outcomes for answer in said(photo, read))


def predict(
    model: str | Path,
    paths: Photo | Iterable[Photo],
    task: str | None = None,
    *,
    backbone: Backbone | None = None,
    top: int = 1,
    unknown: bool = False,
    **options: Any,
) -> list[Answer]:
    """Label photos with a model folder. The `options` are those of `Model`."""
    return Model(model, backbone, **options).predict(paths, task, top=top, unknown=unknown)
