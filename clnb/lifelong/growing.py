"""Growing a folder's one classifier by a week's photos, and saying what that changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from clnb.errors import InputError
from clnb.lifelong import report
from clnb.lifelong.base import Base
from clnb.lifelong.classifier import Fitted
from clnb.lifelong.encoding import through
from clnb.lifelong.folder import Folder
from clnb.lifelong.labels import one_spelling
from clnb.lifelong.learned import Learned
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import Printed, percent, percent_right, printable
from clnb.lifelong.sources import Labelled
from clnb.runtime import Runtime

Pairs = Counter[tuple[str, str]]
Encoded = list[tuple[Path, str, bytes, Tensor]]
"""Each photo's path, label, digest and features."""


@dataclass
class Week(Printed):
    """What one `learn` changed. Scores are among all classes, on photos left out in turn."""

    photos: dict[str, int]
    """Each class's photos now."""
    before: dict[str, tuple[int, float | None]]
    """Each older class's photos and accuracy before."""
    answers: Pairs
    """How often each (true label, answer) came up in cross-validation."""
    validation: Pairs
    """The same on the source's `val` photos, if it has any."""
    repeated: int
    """Photos that were known already, and count once."""
    moved: Pairs
    """Known photos that came under another label: (old, new)."""
    skipped: list[Skipped]
    notes: list[str]

    @property
    def new(self) -> list[str]:
        """The classes that are new."""
        return [label for label in self.photos if label not in self.before]

    def accuracy(self, label: str | None = None) -> float | None:
        """Percent right, for one class or for all."""
        return percent_right(self.answers, label)

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The mistakes between a new class and an older one, as (true label, answer, count)."""
        older = self.before
        return [m for m in report.mistakes(self.answers) if (m[0] in older) != (m[1] in older)]

    def __str__(self) -> str:
        added = sum(self.photos.values()) - sum(count for count, _ in self.before.values())
        lines = [
            f"Learned {added:,} new photos and {len(self.new)} new "
            f"class{'es' * (len(self.new) != 1)}. The model knows {len(self.photos):,}.",
            *self._table(),
        ]
        if self.answers and len(self.photos) > 1:
            lines.append(f"Left out in turn, it got {report.with_interval(self.answers)}.")
        if self.validation:
            lines.append(f"Of the val photos, it got {report.with_interval(self.validation)}.")
        if self.before and self.new:
            lines += report.confusion_lines(self.confusions, "Confusions of new with older classes")
        elif self.answers and len(self.photos) > 1:
            lines += report.confusion_lines(report.mistakes(self.answers))
        lines += [f"{self.repeated:,} photos were known, and count once."] * bool(self.repeated)
        lines += [
            f"Moved {n:,} known photos from {a!r} to {b!r}." for (a, b), n in self.moved.items()
        ]
        return "\n".join([*lines, *report.skipped_lines(self.skipped), *self.notes])

    def _table(self) -> list[str]:
        rows = [["photos", "added", "before", "now", "class"]]
        for label, count in self.photos.items():
            had, score = self.before.get(label, (0, None))
            now = self.accuracy(label) if len(self.photos) > 1 else None
            if count != had or now != score or len(self.photos) <= 30:
                cells = [f"{count:,}", f"{count - had:+,}", percent(score), percent(now)]
                rows.append([*cells, printable(label) + " (new)" * (not had)])
        return report.columns(rows)


def encode(
    base: Base, pairs: Sequence[tuple[Path, str]], runtime: Runtime, progress: bool
) -> tuple[Encoded, list[Skipped]]:
    """The readable photos with their features as they are stored, and the others."""

    def features(pixels: Tensor) -> list[Tensor]:
        return [F.normalize(base.late(base.start(pixels)).float())]

    base.to(runtime.device)
    outcomes = through(features, [path for path, _ in pairs], base.info.size, runtime, progress)
    read, skipped = [], []
    for (path, label), photo in zip(pairs, outcomes, strict=True):
        if isinstance(photo, Skipped):
            skipped.append(photo)
        elif not photo.result[0].isfinite().all():
            skipped.append(Skipped(str(path), "its features are not finite numbers"))
        else:
            read.append((path, label, photo.digest, photo.result[0].half()))
    return read, skipped


def grow(folder: Folder, base: Base, found: Labelled, runtime: Runtime, progress: bool) -> Week:
    """Add photos to the classifier. One that it knows takes the label that it comes with."""
    folder.learned()  # a damaged file is better found before the work
    read, skipped = encode(base, found.pairs(), runtime, progress)
    labels = {label for _, label, _, _ in read}
    for label in found.classes.keys() - labels:
        file = found.classes[label][0]
        reason = dict(skipped)[str(file)]
        raise InputError(f"No photo of the class {label!r} is readable. {file}: {reason}.")
    val = found.set_aside.pop("val", Labelled())
    checks, unread = encode(base, val.pairs(), runtime, progress)

    with folder.changing():
        folder.check_can_add(None, False)
        stored = folder.classes() if folder.description.exists() else None
        learned = Learned.of(*stored) if stored else Learned()
        spellings = one_spelling((label for _, label, _, _ in read + checks), learned.counts)
        read = _of_one_label([(p, spellings[label], d, f) for p, label, d, f in read], skipped)
        repeated, moved = _add(learned, read)
        contents, fitted = learned.contents(base.info.identity)
        if repeated < len(read):
            folder.put(folder.classes_file, contents, f"learning {len(read):,} photos", base)

    before = {}
    if stored:
        info = stored[0]
        rows = zip(info.labels, info.photos, info.right, info.scored, strict=True)
        several = len(info.labels) > 1
        before = {name: (n, 100 * r / s if s and several else None) for name, n, r, s in rows}
    names, counts = list(learned.counts), learned.counts
    validation = Counter(
        (spellings[label], names[fitted.classifier.distances(features[None]).argmin()])
        for _, label, digest, features in checks
        if digest not in learned.photos
    )
    notes = report.cautions({label: counts[label] for _, label, _, _ in read}, found)
    if folder.task_files():
        notes.append("The scores leave out the folder's tasks. `clnb evaluate` counts them too.")
    answers, skipped = _left_out(fitted, counts), skipped + unread + found.skipped
    return Week(counts, before, answers, validation, repeated, moved, skipped, notes)


def _of_one_label(read: Encoded, skipped: list[Skipped]) -> Encoded:
    """Without the photos that come under two labels at once, since either may be the wrong one."""
    labels: dict[bytes, set[str]] = {}
    for _, label, digest, _ in read:
        labels.setdefault(digest, set()).add(label)
    for path, _, digest, _ in read:
        if len(labels[digest]) > 1:
            both = " and ".join(map(repr, sorted(labels[digest])))
            skipped.append(Skipped(str(path), f"the same photo is labelled {both}"))
    if not (kept := [photo for photo in read if len(labels[photo[2]]) == 1]):
        raise InputError(f"Every photo has two labels. {skipped[-1].path}: {skipped[-1].reason}.")
    return kept


def _add(learned: Learned, read: Encoded) -> tuple[int, Pairs]:
    repeated, moved = 0, Pairs()
    for _, label, digest, features in read:
        known, features = learned.photos.get(digest, (None, features))
        learned.photos[digest] = (label, features)
        repeated += known == label
        if known is not None and known != label:
            moved[known, label] += 1
    return repeated, moved


def _left_out(fitted: Fitted, counts: dict[str, int]) -> Pairs:
    names, truth = list(counts), [label for label, count in counts.items() for _ in range(count)]
    said = zip(fitted.rows.tolist(), fitted.distances.argmin(1).tolist(), strict=True)
    return Counter((truth[row], names[answer]) for row, answer in said)
