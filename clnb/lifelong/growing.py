"""Growing a folder's one classifier by a week's samples, and saying what that changed."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clnb.errors import InputError
from clnb.lifelong import changes, photos, report
from clnb.lifelong.backbones import Prepared
from clnb.lifelong.encoding import Encoder, Read, shown
from clnb.lifelong.folder import Folder
from clnb.lifelong.head import Head
from clnb.lifelong.labels import key, one_spelling
from clnb.lifelong.learned import Learned, Sample
from clnb.lifelong.photos import Skipped
from clnb.lifelong.report import Pairs, Printed, counted, percent, percent_right, printable
from clnb.lifelong.sources import Item, Labelled, place_of


@dataclass
class Week(Printed):
    """What one `learn` changed. Scores are among all classes, on samples left out in turn."""

    noun: str
    """`"photo"` or `"text"`."""
    photos: dict[str, int] = field(default_factory=dict)
    """Each class's photos or texts now."""
    before: dict[str, tuple[int, float | None]] = field(default_factory=dict)
    """Each older class's samples and accuracy before."""
    answers: Pairs = field(default_factory=Counter)
    """How often each (true label, answer) came up in cross-validation."""
    validation: Pairs = field(default_factory=Counter)
    """The same on the source's `val` split, if it has one."""
    repeated: int = 0
    """Samples that were known already, and count once."""
    moved: Pairs = field(default_factory=Counter)
    """Known samples that came under another label: (old, new)."""
    corrected: Pairs = field(default_factory=Counter)
    """Samples whose correction stands: (the label they came with, their class or `""`)."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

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
        noun, scored = self.noun, self.answers and len(self.photos) > 1
        lines = [
            f"Learned {counted(added, f'new {noun}')} and {counted(len(self.new), 'new class')}. "
            f"The model knows {len(self.photos):,}.",
            *self._table(),
        ]
        if scored:
            lines.append(f"Left out in turn, it got {report.with_interval(self.answers, noun)}.")
        if self.validation:
            lines.append(f"Of the val split, it got {report.with_interval(self.validation, noun)}.")
        if self.before and self.new:
            lines += report.confusion_lines(self.confusions, "Confusions of new with older classes")
        elif scored:
            lines += report.confusion_lines(report.mistakes(self.answers))
        if self.repeated:
            lines.append(f"Known already, and counted once: {counted(self.repeated, noun)}.")
        for (old, new), count in self.moved.items():
            lines.append(f"Moved {counted(count, f'known {noun}')} from {old!r} to {new!r}.")
        for (given, kept), count in self.corrected.items():
            fate = f"in {kept!r}" if kept else "left out"
            lines.append(f"Your correction stands: {counted(count, noun)} of {given!r}, {fate}.")
        if self.corrected:
            lines.append("--overrule takes the labels as they are given.")
        return "\n".join([*lines, *report.skipped_lines(self.skipped), *self.notes])

    def _table(self) -> list[str]:
        """Among many classes, only those that grew and those that lost most."""
        right = Counter({true: n for (true, said), n in self.answers.items() if true == said})
        scored = Counter(true for true, _ in self.answers.elements())
        rows = [[f"{self.noun}s", "added", "before", "now", "class"]]
        for label, count in self.photos.items():
            had, was = self.before.get(label, (0, None))
            now = 100 * right[label] / scored[label] if scored[label] else None
            now = now if len(self.photos) > 1 else None
            if count != had or len(self.photos) <= 30 or (was or 0) - (now or 0) >= 3:
                cells = [f"{count:,}", f"{count - had:+,}", percent(was), percent(now)]
                rows.append([*cells, printable(label) + ("" if had else " (new)")])
        return report.columns(rows)


class Offered(NamedTuple):
    """A readable photo or text, with the label that it came with."""

    item: Item
    label: str
    read: Read


def encode(
    encoder: Encoder, found: Labelled, progress: bool
) -> tuple[list[Offered], list[Skipped]]:
    """The readable samples, and the others."""
    pairs, offered, skipped = found.pairs(), [], []
    outcomes = shown(encoder([item for item, _ in pairs]), "Reading", len(pairs), progress)
    for (item, label), read in zip(pairs, outcomes, strict=True):
        if isinstance(read, Skipped):
            skipped.append(read)
        elif not np.isfinite(read.features).all():
            skipped.append(Skipped(place_of(item), "its features are not finite numbers"))
        else:
            offered.append(Offered(item, label, read))
    return offered, skipped


def check_readable(found: Labelled, read: set[str], skipped: list[Skipped]) -> None:
    """Refuse a class that is not among those that were `read`."""
    for label in sorted(found.classes.keys() - read):
        place = place_of(found.classes[label][0])
        reason = dict(skipped)[place]
        raise InputError(f"No photo of the class {label!r} is readable. {place}: {reason}.")


def grow(
    folder: Folder,
    backbone: Prepared,
    found: Labelled,
    progress: bool,
    overrule: bool,
    dry_run: bool,
) -> Week:
    """Add samples to the classifier. A known one takes its new label, unless it was corrected."""
    folder.classes()  # a damaged file is better found before the work
    offered, skipped = encode(backbone.encoder, found, progress)
    check_readable(found, {each.label for each in offered}, skipped)
    checks, unread = encode(backbone.encoder, found.set_aside.pop("val", Labelled()), progress)
    week = Week(backbone.info.noun, skipped=skipped + unread + found.skipped)

    with nullcontext() if dry_run else folder.changing():
        folder.check_can_add()
        before = Learned()
        if stored := folder.classes():
            info, before = stored[0], Learned.of(stored[1])
            rows = zip(info.labels, info.photos, info.accuracies(), strict=True)
            week.before = {label: (count, score) for label, count, score in rows}
        learned = before.copy()
        if overrule:
            _drop_corrections(learned, offered)
        classes = _classes_of([each.label for each in offered + checks], learned, week)
        _add(learned, offered, classes, week)
        contents, week.answers, head = learned.contents(backbone.info.identity)
        changed = any(s is not before.samples.get(d) for d, s in learned.samples.items())
        if changed and not dry_run:
            change = f"learning {counted(len(offered), week.noun)}"
            files = folder.lacking(backbone.info, backbone.files)
            folder.write(files | changes.of_classes(folder, change, before, learned, contents))

    week.photos = learned.counts
    if checks and head:
        checks = [each._replace(label=classes[each.label]) for each in checks]
        _validate(checks, learned, head, week)
    taught = {classes[each.label] for each in offered}
    sizes = {label: count for label, count in week.photos.items() if label in taught}
    week.notes += report.cautions(sizes, found, week.noun)
    if folder.task_files():
        week.notes.append("The scores leave out the folder's tasks. `clnb evaluate` counts them.")
    if dry_run:
        week.notes.append(report.DRY_RUN)
    return week


def _validate(checks: list[Offered], learned: Learned, head: Head, week: Week) -> None:
    originals, names = learned.originals([each.read for each in checks]), list(week.photos)
    if unseen := [each for each, original in zip(checks, originals, strict=True) if not original]:
        said = head.answer(np.array([each.read.features for each in unseen]))[0].argmax(1)
        week.validation.update((each.label, names[n]) for each, n in zip(unseen, said, strict=True))
    if seen := len(checks) - len(unseen):
        week.notes.append(f"Not scored, as copies of learned ones: {seen:,} of the val split.")


def _drop_corrections(learned: Learned, offered: list[Offered]) -> None:
    for _, label, read in offered:
        learned.renamed.pop(key(label), None)
        if (sample := learned.samples.get(read.digest)) and key(label) in sample.refused:
            refused = tuple(each for each in sample.refused if each != key(label))
            learned.samples[read.digest] = sample._replace(refused=refused)


def _classes_of(labels: list[str], learned: Learned, week: Week) -> dict[str, str]:
    """Each label's class: the one that it was renamed to, or that it spells."""
    renamed = {name: learned.renamed[key(name)] for name in labels if key(name) in learned.renamed}
    week.notes += [f"Read {old!r} as {new!r}, its new name." for old, new in renamed.items()]
    return one_spelling((name for name in labels if name not in renamed), learned.counts) | renamed


def _add(learned: Learned, offered: list[Offered], classes: dict[str, str], week: Week) -> None:
    originals, wanted = _saved_again(learned, offered), []
    for each in offered:
        label, digest = classes[each.label], each.read.digest
        known = learned.samples.get(originals.get(digest, digest), Sample())
        if known.label != label and {key(each.label), key(label)} & set(known.refused):
            week.corrected[each.label, known.label] += 1
        else:
            wanted.append(each._replace(label=label))
    for item, label, read in _of_one_label(wanted, week):
        if (original := originals.get(read.digest)) and learned.samples[original].label != label:
            week.moved[learned.samples[original].label, label] += 1
            learned.correct(original, label)
        known = learned.samples.get(read.digest, Sample())
        if known.label == label:
            week.repeated += 1
        elif known.label:
            week.moved[known.label, label] += 1
        if known.label != label or not known.name:
            features = known.features if known.label else read.features.astype(np.float16)
            part = known.part if known.label == label else 0
            name, colours = Path(place_of(item)).name, read.colours.hex()
            learned.samples[read.digest] = Sample(
                label, name, colours, part, known.refused, features
            )


def _saved_again(learned: Learned, offered: list[Offered]) -> dict[bytes, bytes]:
    """The digest of the learned photo that each new one is, but for its bytes."""
    new = [e.read for e in offered if e.read.colours and e.read.digest not in learned.samples]
    return {
        read.digest: original
        for read, original in zip(new, learned.originals(new), strict=True)
        if original and photos.alike(read.colours, bytes.fromhex(learned.samples[original].colours))
    }


def _of_one_label(offered: list[Offered], week: Week) -> list[Offered]:
    """Without the samples that come under two labels at once, since either may be the wrong one."""
    labels: dict[bytes, set[str]] = {}
    for _, label, read in offered:
        labels.setdefault(read.digest, set()).add(label)
    for item, _, read in offered:
        if len(labels[read.digest]) > 1:
            both = " and ".join(map(repr, sorted(labels[read.digest])))
            week.skipped.append(Skipped(place_of(item), f"the same {week.noun} is labelled {both}"))
    kept = [each for each in offered if len(labels[each.read.digest]) == 1]
    if offered and not kept:
        place, reason = week.skipped[-1]
        raise InputError(f"Every {week.noun} has two labels. {place}: {reason}.")
    return kept
