"""Scoring a model folder on labelled photos."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from clnb.errors import InputError
from clnb.lifelong import page, report
from clnb.lifelong.answering import Answering
from clnb.lifelong.classifier import fit
from clnb.lifelong.encoding import Read, digests_of
from clnb.lifelong.labels import one_spelling
from clnb.lifelong.model import Model
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import Printed, percent, percent_right, printable
from clnb.lifelong.sources import find_splits
from clnb.models.pretrained import Backbone

DOUBTED = 0.1
"""A label is likely wrong if the model gives it less than this, and answers otherwise."""


class Scored(NamedTuple):
    """One photo: its label, the model's answer and confidence, and the chance it gave the label."""

    path: str
    label: str
    answer: str
    confidence: float
    chance: float


@dataclass
class Evaluation(Printed):
    """What `evaluate` found. Print it for a table."""

    photos: list[Scored]
    """Those of the classes that the model knows."""
    strangers: dict[str, int]
    """The photos of each class that it does not know. They are in no score."""
    skipped: list[Skipped]
    notes: list[str]

    @property
    def answers(self) -> Counter[tuple[str, str]]:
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
        """How far confidence is from accuracy: their mean gap, over ten bands of confidence."""
        confidence = np.array([photo.confidence for photo in self.photos])
        gaps = confidence - [photo.answer == photo.label for photo in self.photos]
        return float(
            abs(np.bincount((confidence * 10).astype(int).clip(0, 9), gaps)).sum() / len(gaps)
        )

    def by_class(self) -> list[list[str]]:
        """Each class's photos, the share of them found, and the share of its answers right."""
        answers, rows = self.answers, [["photos", "found", "right", "class"]]
        given, said = (Counter(pair[side] for pair in answers.elements()) for side in (0, 1))
        for label, count in sorted(given.items()):
            hits = 100 * answers[label, label]
            right = hits / said[label] if said[label] else None
            rows.append([f"{count:,}", percent(hits / count), percent(right), printable(label)])
        return rows

    def headline(self) -> list[str]:
        """The score, and what bears on it."""
        lines = [
            f"Right on {report.with_interval(self.answers)}.",
            f"Confidence is off by {self.calibration_error:.3f} on average.",
        ]
        if self.strangers:
            names = ", ".join(f"{name!r} ({count:,})" for name, count in self.strangers.items())
            lines.append(f"Not scored, as the model has no such class: {names}.")
        return lines + self.notes

    def save(self, path: str | Path) -> Path:
        """Write one page with the confusion matrix and the mistakes as pictures."""
        return page.write(self, path)

    def __str__(self) -> str:
        doubted = [
            f"  {printable(p.path)}: labelled {p.label!r}, looks like {p.answer!r}"
            for p in self.mislabels
        ]
        more = [f"  and {len(doubted) - 20:,} more"] * (len(doubted) > 20)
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
    backbone: Backbone | None = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Score a model folder on a folder with one subfolder a class, or a CSV of paths and labels.

    A photo that the classifier has learned is answered by one that was fitted without it.

    Args:
        task: the task that answers. By default, all of the folder's classes compete.
        split: `"train"`, `"val"` or `"test"`. The default is the last of these that there is.
        report: an HTML file to write.
        options: those of `Model`.
    """
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write the report to {report}: name a file that ends in .html.")
    splits = find_splits(photos)
    split = split or next(name for name in ("test", "val", "train") if name in splits)
    if split not in splits:
        raise InputError(f"{photos} has no {split} photos, only {' and '.join(splits)}.")
    opened = Model(model, backbone, **options)
    answering, found = opened.answering(task), splits[split]
    names = [label for _, label in answering.classes]
    spellings = one_spelling((label for label in found.classes if label not in names), names)
    labelled = [(path, spellings.get(label, label)) for path, label in found.pairs()]
    known = set(names)
    strangers = Counter(label for _, label in labelled if label not in known)
    if not (labelled := [pair for pair in labelled if pair[1] in known]):
        raise InputError(f"{model} knows none of these classes, such as {next(iter(strangers))!r}.")
    files = [path for path, _ in labelled]
    outcomes = list(opened.outcomes(answering, files, progress))
    unseen = _without_each(opened, answering, files, outcomes)
    scored, skipped = [], list(found.skipped)
    for place, ((path, label), read) in enumerate(zip(labelled, outcomes, strict=True)):
        if isinstance(read, Skipped):
            skipped.append(read)
            continue
        chances = unseen.get(place, read.result[0])
        own = float(chances[[name == label for name in names]].sum())
        best = int((chances if place in unseen else chances * read.result[2]).argmax())
        scored.append(Scored(str(path), label, names[best], float(chances[best]), own))
    if not scored:
        raise InputError(
            f"None of the photos could be read. {skipped[-1].path}: {skipped[-1].reason}."
        )
    notes = [f"These are the {split} photos."] * (list(splits) != ["train"])
    if unseen:
        notes.append(f"The model had learned {len(unseen):,} of them. Each is scored as if new.")
    if answering.tasks:
        notes.append("A task keeps no list of its photos, so those it learned score too well.")
    evaluation = Evaluation(scored, dict(strangers), skipped, notes)
    if report is not None:
        evaluation.save(report)
    return evaluation


def _without_each(
    model: Model, answering: Answering, files: list[Path], outcomes: list[Read | Skipped]
) -> dict[int, Tensor]:
    """The probabilities of the photos that the classifier has learned, by cross-validation."""
    if not answering.classifier:
        return {}
    if model.is_exact(answering):  # photos are known by the pixels of the quick path
        outcomes = list(digests_of(files, model.base.info.size))
    learned = model.folder.learned()
    digests, features, y = learned.in_order()
    rows = {digest: row for row, digest in enumerate(digests)}
    met = {
        n: rows[r.digest]
        for n, r in enumerate(outcomes)
        if isinstance(r, Read) and r.digest in rows
    }
    if not met:
        return {}
    fitted = fit(features, y, len(learned.counts), torch.tensor(sorted(set(met.values()))))
    chances = torch.zeros(len(fitted.rows), len(answering.classes))
    columns = [answering.classes.index(("", label)) for label in learned.counts]
    chances[:, columns] = answering.classifier.cpu().judge(fitted.distances)[0]
    by_row = dict(zip(fitted.rows.tolist(), chances, strict=True))
    return {place: by_row[row] for place, row in met.items() if row in by_row}
