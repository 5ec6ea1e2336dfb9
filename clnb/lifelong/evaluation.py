"""Scoring a model folder on labelled photos or texts."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clnb.errors import InputError
from clnb.lifelong import page, report
from clnb.lifelong.encoding import Read, digest_of, shown
from clnb.lifelong.folder import Folder
from clnb.lifelong.head import Head
from clnb.lifelong.headers import MARK
from clnb.lifelong.labels import as_text, key, one_spelling
from clnb.lifelong.learned import Learned
from clnb.lifelong.model import Model
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import Pairs, Printed, percent, percent_right, printable
from clnb.lifelong.sources import Item, find_splits

DOUBTED = 0.1
"""A label is likely wrong if the model gives it less than this, and answers otherwise."""


def calibration_error(confidence: np.ndarray, right: Any) -> float:
    """The mean gap between confidence and accuracy, over ten bands of confidence."""
    bands = (confidence * 10).astype(int).clip(0, 9)
    return float(abs(np.bincount(bands, confidence - right)).sum() / len(bands))


class Scored(NamedTuple):
    """A path or a text, its label, the answer and its confidence, and the label's chance."""

    path: str
    label: str
    answer: str
    confidence: float
    chance: float


@dataclass
class Evaluation(Printed):
    """What `evaluate` found. Print it for a table."""

    photos: list[Scored]
    """The photos or texts of the classes that the model knows."""
    strangers: dict[str, int]
    """The photos of each class that it does not know. They are in no score."""
    skipped: list[Skipped]
    notes: list[str]
    noun: str
    folder: Folder

    @property
    def answers(self) -> Pairs:
        """How often each (true label, answer) came up."""
        return Counter((photo.label, photo.answer) for photo in self.photos)

    def accuracy(self, label: str | None = None) -> float | None:
        """Percent right, for one class or for all."""
        return percent_right(self.answers, label)

    @property
    def mistakes(self) -> list[Scored]:
        """The wrong answers, those whose label the model doubts most first."""
        return sorted((p for p in self.photos if p.answer != p.label), key=lambda p: p.chance)

    @property
    def mislabels(self) -> list[Scored]:
        """The mistakes that are more likely the label's than the model's. Look before you move."""
        return [photo for photo in self.mistakes if photo.chance < DOUBTED]

    @property
    def calibration_error(self) -> float:
        """How far confidence is from accuracy."""
        right = [photo.answer == photo.label for photo in self.photos]
        return calibration_error(np.array([photo.confidence for photo in self.photos]), right)

    def by_class(self) -> list[list[str]]:
        """Each class's photos, the share of them found, and the share of its answers right."""
        answers, rows = self.answers, [[f"{self.noun}s", "found", "right", "class"]]
        given, said = (Counter(pair[side] for pair in answers.elements()) for side in (0, 1))
        for label, count in sorted(given.items()):
            hits = 100 * answers[label, label]
            right = hits / said[label] if said[label] else None
            rows.append([f"{count:,}", percent(hits / count), percent(right), printable(label)])
        return rows

    def headline(self) -> list[str]:
        """The score, and what bears on it."""
        lines = [
            f"Right on {report.with_interval(self.answers, self.noun)}.",
            f"Confidence is off by {self.calibration_error:.3f} on average.",
        ]
        if self.strangers:
            names = ", ".join(f"{name!r} ({count:,})" for name, count in self.strangers.items())
            lines.append(f"Not scored, as the model has no such class: {names}.")
        return lines + self.notes

    def save(self, path: str | Path) -> Path:
        """Write one page with the confusion matrix and the mistakes as pictures."""
        return page.write(self, path, self.folder.most_private())

    def __str__(self) -> str:
        doubted = [
            f"  {printable(p.path[:200])}: labelled {p.label!r}, looks like {p.answer!r}"
            for p in self.mislabels
        ]
        more = [f"  and {len(doubted) - 20:,} more"] if doubted[20:] else []
        lines = [*self.headline(), *report.columns(self.by_class())]
        lines += report.confusion_lines(report.mistakes(self.answers))
        lines += ["Likely mislabels:", *doubted[:20], *more] if doubted else []
        return "\n".join(lines + report.skipped_lines(self.skipped))


def evaluate(
    model: str | Path,
    photos: str | Path,
    task: str | None = None,
    *,
    split: str | None = None,
    report: str | Path | None = None,
    backbone: Any = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Score a model folder on a folder with one subfolder a class, or a CSV with labels.

    A sample that the classifier has learned, or a near copy of one, is answered by a classifier
    that was fitted without it. A photo that a task has learned is not scored.

    Args:
        task: the task that answers. By default, all of the folder's classes compete.
        split: `"train"`, `"val"` or `"test"`. The default is the last of these that there is.
        report: an HTML file to write.
        options: those of `Model`.
    """
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report to {report}: name a file that ends in .html.")
    opened = Model(model, backbone, **options)
    scorer, noun = opened.scorer(task), opened.info.noun
    splits = find_splits(photos, noun)
    split = split or next(name for name in ("test", "val", "train") if name in splits)
    if split not in splits:
        raise InputError(f"{photos} has no {split} {noun}s, only {' and '.join(splits)}.")
    learned = Learned.stored(opened.folder) if scorer.head else Learned()
    names = [label for _, label in scorer.classes]
    labelled, strangers = _known(splits[split].pairs(), names, learned)
    if not labelled:
        raise InputError(f"{model} knows none of these classes, such as {next(iter(strangers))!r}.")
    items = [item for item, _ in labelled]
    outcomes = list(shown(scorer.run(items), "Reading", len(items), progress))
    skipped = splits[split].skipped + [each for each in outcomes if isinstance(each, Skipped)]
    reads = {place: each for place, each in enumerate(outcomes) if isinstance(each, Read)}
    if not reads:
        raise InputError(f"None of the {noun}s could be read. {': '.join(skipped[-1])}.")
    if scorer.exact:  # a photo is known by the pixels that `learn` read
        digests: dict[int, Any] = {place: digest_of(items[place], opened.info) for place in reads}
        reads = {place: read._replace(digest=digests[place]) for place, read in reads.items()}

    marks, notes = _marks(opened, task)
    seen = {place for place, read in reads.items() if read.digest[:MARK] in marks}
    reads = {place: read for place, read in reads.items() if place not in seen}
    left_out = _left_out(learned, scorer.head, reads) if scorer.head else {}
    own = [scorer.classes.index(("", label)) for label in learned.counts]
    scored, labels = [], np.array(names, object)
    for place, read in reads.items():
        (item, label), (chances, _, may_answer) = labelled[place], read.more
        if place in left_out:
            if left_out[place] is None:
                seen.add(place)
                continue
            chances[own] = left_out[place] * chances[own].sum()
        best, chance = int((chances * may_answer).argmax()), chances[labels == label].sum()
        scored.append(Scored(str(item), label, names[best], float(chances[best]), float(chance)))
    if not scored:
        raise InputError(f"{model} learned from all of these {noun}s. Score it on others.")

    if list(splits) != ["train"]:
        notes.append(f"These are the {split} {noun}s.")
    if count := len(left_out.keys() - seen):
        notes.append(
            f"The model had learned {count:,} of them, or near copies. Each is scored as if new."
        )
    if seen:
        notes.append(f"Not scored, as the model cannot answer as if they were new: {len(seen):,}.")
    evaluation = Evaluation(scored, dict(strangers), skipped, notes, noun, opened.folder)
    if report is not None:
        evaluation.save(report)
    return evaluation


def _known(
    pairs: list[tuple[Item, str]], names: list[str], learned: Learned
) -> tuple[list[tuple[Item, str]], Counter[str]]:
    """The samples of the model's classes under today's names, and how many each other class has."""
    known, given = set(names), dict.fromkeys(label for _, label in pairs)
    classes = one_spelling((label for label in given if label not in known), names)
    classes = {label: learned.renamed.get(key(label), name) for label, name in classes.items()}
    pairs = [(item, classes.get(label, label)) for item, label in pairs]
    return [p for p in pairs if p[1] in known], Counter(p[1] for p in pairs if p[1] not in known)


def _marks(model: Model, task: str | None) -> tuple[set[bytes], list[str]]:
    """Those of the photos that the answering tasks learned, and a note on each task with none."""
    folder, marks, notes = model.folder, set[bytes](), []
    files = folder.task_files() if task is None else [folder.task_file(as_text(task))]
    for info, arrays in map(folder.task, files):
        marks |= {mark.tobytes() for mark in arrays["marks"]}
        if not len(arrays["marks"]):
            notes.append(f"The task {info.name!r} lists no photos: score it only on new ones.")
    return marks, notes


def _left_out(learned: Learned, head: Head, reads: dict[int, Read]) -> dict[int, np.ndarray | None]:
    """The learned samples' probabilities, by cross-validation. A class's only one has none."""
    originals = zip(reads, learned.originals(list(reads.values())), strict=True)
    if not (met := {place: digest for place, digest in originals if digest}):
        return {}
    from clnb.lifelong.cross_validation import as_if_new  # slow to import

    digests, features, y, parts = learned.table()
    rows = {digest: row for row, digest in enumerate(digests)}
    queries = np.array([reads[place].features for place in met], np.float16).astype(np.float32)
    own = np.array([rows[digest] for digest in met.values()])
    numbers, logits = as_if_new(features, y, parts, queries, own)
    chances = dict(zip(numbers, head.judge(logits, np)[0], strict=True))
    return {place: chances.get(number) for number, place in enumerate(met)}
