"""Answering with a model folder."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clnb.errors import InputError
from clnb.lifelong.backbones import stored_encoder
from clnb.lifelong.choices import Choices
from clnb.lifelong.copies import spread
from clnb.lifelong.encoding import Encoder, Read
from clnb.lifelong.folder import Folder
from clnb.lifelong.head import Head
from clnb.lifelong.headers import ClassesInfo
from clnb.lifelong.labels import as_text
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import Item, Text, find_items, place_of
from clnb.lifelong.tensors import Arrays

CHUNK = 32  # rows that go through the head at once


class _Said(NamedTuple):
    path: str
    task: str
    label: str
    confidence: float


class Answer(_Said):
    """What a model says of one photo or text. It unpacks as `path, task, label, confidence`.

    `path` is the text itself, for a text. `task` is empty for a class of the classifier. `label`
    is empty if the sample was declined, or could not be read. `confidence` is the chance that the
    answer is right.
    """

    novelty: float = math.nan
    """How far it is from every class. About 5% of known classes' samples are above 1."""
    group: int | None = None
    """With `group=True`, a number that alike declined samples share. The largest group is 1."""
    problem: str = ""
    """Why it could not be read, if so."""


class Scorer(NamedTuple):
    """One way to answer: for a task, or for a whole folder."""

    classes: list[tuple[str, str]]
    """Each column's task and label."""
    run: Encoder
    """A `Read`'s `more` has the probabilities, the novelty, and the classes that may answer."""
    head: Head | None
    grown: Any
    """The contents of the classes' file, if they answer."""
    exact: bool = False


class Model:
    """An open model folder, for answering many times.

    It follows the folder's changes, and goes on with what it has while the folder is away.

    Args:
        folder: what `learn` wrote.
        backbone: your own network again, if the folder was made with one.
        device: where a backbone for photos runs.
        exact: whether each photo runs alone in float32, for answers that repeat to the last bit.
            By default it does where a task may answer, unless `device` names a GPU.
        precision: of a backbone for photos: `"auto"`, `"float32"` or `"bfloat16"`.
    """

    def __init__(
        self,
        folder: str | Path,
        backbone: Any = None,
        *,
        device: str | None = None,
        exact: bool | None = None,
        precision: str = "auto",
    ) -> None:
        self.folder, self.choices = Folder(folder), Choices(backbone, device, precision)
        elsewhere = device not in (None, "cpu", "auto")
        if exact and elsewhere:
            raise InputError(f"Exact answers are the CPU's, and the device is {device}.")
        self.exact = False if elsewhere else exact
        self.info = self.folder.info()
        self._encoder: Encoder | None = None
        self._base: Any = None
        self._lock = threading.Lock()
        self._load()

    def _load(self) -> None:
        """Read all that answers need. A damaged file's error waits until that file is needed."""
        folder, version, info = self.folder, self.folder.version(), self.folder.info()
        encoder, base = (self._encoder, self._base) if info == self.info else (None, None)
        files = folder.task_files()
        if not (files or (self.exact and info.noun == "photo")):
            encoder = encoder or stored_encoder(folder, self.choices)
        else:
            encoder = None
        if not (encoder or base):
            from clnb.lifelong.base import Base

            base = Base.stored(folder, self.choices.backbone)
            self.runtime = base.runtime(self.choices)
        self._grown = _attempt(folder.classes)
        self._tasks = {file: _attempt(self._task, file, base) for file in files}
        self.info, self._encoder, self._base, self._version = info, encoder, base, version
        self._scorers: dict[str | None, Scorer] = {}

    def _task(self, file: Path, base: Any) -> Any:
        from clnb.lifelong.task import Task

        return Task.stored(self.folder, file, base)

    def scorer(self, task: str | None = None) -> Scorer:
        """What answers for one task, or for the whole folder as it is now."""
        with self._lock:
            with suppress(InputError, OSError):  # the folder is away, or half replaced
                if self.folder.version() != self._version:
                    self._load()
            if task not in self._scorers:
                self._scorers[task] = self._scorer(task)
            return self._scorers[task]

    def _parts(self, task: str | None) -> tuple[list[Any], Any]:
        if task is not None:
            if (file := self.folder.task_file(as_text(task))) not in self._tasks:
                raise self.folder.no_such_task(task)
            return [_result(self._tasks[file])], None
        tasks, grown = list(map(_result, self._tasks.values())), _result(self._grown)
        grown = grown if grown and grown[0].labels else None
        if not (tasks or grown):
            raise InputError(f"{self.folder.path} has no tasks or classes. `clnb learn` adds some.")
        return sorted(tasks, key=lambda each: (each[0].number, each[0].name)), grown

    def network(self, task: str | None = None) -> Any:
        """The backbone for photos, the tasks and the classifier, as one module of PyTorch's."""
        from clnb.lifelong.answering import Answering

        assert self._base
        return Answering(self._base, *self._parts(task))

    def _scorer(self, task: str | None) -> Scorer:
        tasks, grown = self._parts(task)
        head = Head.of(grown[1]) if grown else None
        if (encoder := self._encoder) and head:
            classes = [("", label) for label in grown[0].labels]
            return Scorer(classes, lambda items: _judged(encoder(items), head), head, grown)
        network, exact = self.network(task), bool(tasks) if self.exact is None else self.exact
        run = partial(network.base.run, network, runtime=None if exact else self.runtime)
        return Scorer(network.classes, run, head, grown, exact)

    def predict(self, paths: Any, task: str | None = None, **options: Any) -> list[Answer]:
        """The answers for one photo or text, or for several, in their order.

        A photo is a file, a folder of them, a file's bytes, a PIL image or an array. A text is a
        string, and a CSV of texts is a `Path`. What cannot be read gets a warning, and answers
        with no label. The `options` are those of `answers`.
        """
        answers = list(self.answers(paths, task, **options))
        for path, problem in dict.fromkeys((a.path, a.problem) for a in answers if a.problem):
            warnings.warn(f"Skipped {path or 'one ' + self.info.noun}: {problem}", stacklevel=2)
        return answers

    def answers(
        self,
        paths: Any,
        task: str | None = None,
        *,
        top: int = 1,
        unknown: bool = False,
        threshold: float | None = None,
        group: bool = False,
    ) -> Iterator[Answer]:
        """As `predict`, but one at a time, and with no warnings.

        Args:
            task: the task that answers. By default, all of the folder's classes compete.
            top: the answers for each sample, best first.
            unknown: whether a sample that is far from every class gets one answer with no label.
            threshold: the novelty above which it does, in place of 1. It implies `unknown`.
            group: whether those that are alike get one `group`. It implies `unknown`.
        """
        if not isinstance(top, Integral) or top < 1:
            raise InputError(f"Bad setting top={top!r}: it should be a whole number from 1.")
        if threshold is not None and not (isinstance(threshold, Real) and threshold > 0):
            raise InputError(f"Bad setting threshold={threshold!r}: it should be above 0.")
        scorer = self.scorer(task)
        limit = threshold or (1 if unknown or group else math.inf)
        if limit < math.inf and scorer.head and np.isinf(scorer.head.limit):
            raise InputError("To tell a stranger, it needs ten samples in classes of two or more.")
        if group and not scorer.head:
            raise InputError("Grouping needs the classifier, and here only tasks answer.")
        items = find_items(paths, self.info.noun)
        outcomes = zip(items, scorer.run(items), strict=True)
        said = ((read, _answers(item, read, scorer.classes, top, limit)) for item, read in outcomes)
        if group:
            return _grouped(said, *scorer.grown)
        return (answer for _, answers in said for answer in answers)


def _attempt(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except InputError as error:
        return error


def _result(attempt: Any) -> Any:
    if isinstance(attempt, InputError):
        raise attempt.with_traceback(None)
    return attempt


def _judged(outcomes: Iterator[Read | Skipped], head: Head) -> Iterator[Read | Skipped]:
    while chunk := list(islice(outcomes, CHUNK)):
        features = [read.features for read in chunk if isinstance(read, Read)]
        rows = zip(*head.answer(np.stack(features)) if features else (), strict=True)
        yield from (r._replace(more=(*next(rows), 1)) if isinstance(r, Read) else r for r in chunk)


def _answers(
    item: Item, read: Read | Skipped, classes: Sequence[tuple[str, str]], top: int, limit: float
) -> list[Answer]:
    name = item.words if isinstance(item, Text) else place_of(item)
    if isinstance(read, Skipped):
        answer = Answer(name, "", "", 0.0)
        answer.problem = read.reason
        return [answer] * min(top, len(classes))
    chances, novelty, may_answer = read.more
    first = int((chances * may_answer).argmax())
    others = [place for place in np.argsort(-chances, kind="stable")[:top] if place != first]
    answers = [Answer(name, *classes[n], float(chances[n])) for n in [first, *others][:top]]
    answers = [Answer(name, "", "", 0.0)] if novelty > limit else answers
    for answer in answers:
        answer.novelty = float(novelty)
    return answers


def _grouped(
    said: Iterator[tuple[Read | Skipped, list[Answer]]], info: ClassesInfo, arrays: Arrays
) -> Iterator[Answer]:
    from clnb.lifelong.grouping import groups  # slow to import

    every, declined, features = [], [], []
    for read, answers in said:
        every += answers
        if isinstance(read, Read) and not answers[0].label:
            declined.append(answers[0])
            features.append(read.features)
    usual = spread(arrays["features"], info.numbers())
    for answer, number in zip(declined, groups(np.array(features), usual), strict=True):
        answer.group = number
    return iter(every)


def predict(
    model: str | Path,
    paths: Any,
    task: str | None = None,
    *,
    backbone: Any = None,
    device: str | None = None,
    exact: bool | None = None,
    precision: str = "auto",
    **options: Any,
) -> list[Answer]:
    """Open a `Model`, and label photos or texts. The `options` are those of `Model.answers`."""
    opened = Model(model, backbone, device=device, exact=exact, precision=precision)
    return opened.predict(paths, task, **options)
