"""What `learn` found."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from clnb.lifelong.headers import Kind
from clnb.lifelong.photos import Skipped
from clnb.lifelong.sources import NOT_A_PHOTO, Labelled

_TITLES = {"linear": "linear head", "calibration": "calibration"}
_SHOWN = 10
FEW = 10
DRY_RUN = "This was a dry run: nothing was stored."
Pairs = Counter[tuple[str, str]]


def counted(count: int, noun: str) -> str:
    """Such as "1 class", or "1,200 photos"."""
    plural = f"{noun}es" if noun.endswith("s") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def percent_right(pairs: Pairs, label: str | None = None) -> float | None:
    """The accuracy in counts of (true label, answer), for one class or for all."""
    total = sum(n for (true, _), n in pairs.items() if label in (None, true))
    right = sum(n for (true, said), n in pairs.items() if label in (None, true) and true == said)
    return 100 * right / total if total else None


class Printed:
    """A notebook shows it as `print` does."""

    def _repr_pretty_(self, printer: object, cycle: bool) -> None:
        printer.text(str(self))  # type: ignore[attr-defined]


@dataclass
class Report(Printed):
    """The outcome of learning a task. Print it for a table."""

    task: str
    photos: dict[str, int]
    """How many readable photos each class has."""
    answers: dict[Kind, Pairs]
    """For each candidate, how often each (true label, answer) came up on the held-out photos."""
    kept: Kind
    skipped: list[Skipped]
    task_bytes: int
    base_bytes: int
    """The size of the base if this task stored it, or else 0."""
    notes: list[str] = field(default_factory=list)

    def accuracy(self, kind: Kind | None = None, label: str | None = None) -> float | None:
        """Percent right on held-out photos. By default, the kept candidate on all classes."""
        return percent_right(self.answers.get(kind or self.kept, Counter()), label)

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The kept candidate's mistakes as (true label, answer, count), commonest first."""
        return mistakes(self.answers[self.kept])

    def __str__(self) -> str:
        base = f", and {self.base_bytes:,} for the base, once" if self.base_bytes else ""
        lines = [
            f"Learned {self.task!r}: {len(self.photos)} classes, "
            f"{sum(self.photos.values()):,} photos.",
            *self._table(),
            *self._confusions(),
            *skipped_lines(self.skipped),
            f"Kept: {_TITLES[self.kept]}. Added {self.task_bytes:,} bytes{base}.",
            *self.notes,
        ]
        return "\n".join(lines)

    def _table(self) -> list[str]:
        held = Counter(true for true, _ in self.answers[self.kept].elements())
        rows = [["photos", "held out", *(_TITLES[kind] for kind in self.answers), "class"]]
        for label in (*self.photos, None):
            count = sum(self.photos.values()) if label is None else self.photos[label]
            scores = (self.accuracy(kind, label) for kind in self.answers)
            rows.append(
                [
                    f"{count:,}",
                    f"{held.total() if label is None else held[label]:,}",
                    *(percent(score) for score in scores),
                    "(all)" if label is None else printable(label),
                ]
            )
        return columns(rows)

    def _confusions(self) -> list[str]:
        if not self.answers[self.kept]:
            return ["No photo was held out, so there are no scores."]
        return confusion_lines(self.confusions)


def printable(text: str) -> str:
    """A name that cannot move a terminal's cursor."""
    return text if text.isprintable() else repr(text)


def percent(score: float | None) -> str:
    """A score for a table."""
    return "-" if score is None else f"{score:.1f}%"


def columns(rows: list[list[str]]) -> list[str]:
    """The label comes last, so that wide scripts cannot push the numbers out of line."""
    return ["".join(f"{cell:>13}" for cell in row[:-1])[5:] + f"  {row[-1]}" for row in rows]


def mistakes(pairs: Pairs) -> list[tuple[str, str, int]]:
    """Each (true label, answer, count) that is wrong, commonest first."""
    return [(true, said, n) for (true, said), n in pairs.most_common() if true != said]


def confusion_lines(wrong: list[tuple[str, str, int]], title: str = "Confusions") -> list[str]:
    """The commonest mistakes."""
    lines = [f"{n:>8}  {printable(a)} -> {printable(b)}" for a, b, n in wrong[:_SHOWN]]
    if rest := sum(n for _, _, n in wrong[_SHOWN:]):
        lines.append(f"{rest:>8}  others")
    return [f"{title} (true -> answer):", *lines] if lines else [f"{title}: none."]


def with_interval(pairs: Pairs, noun: str) -> str:
    """The accuracy with its 95% interval (Wilson's), which shows what few photos are worth."""
    from scipy.stats import binomtest  # slow to import

    right = sum(n for (true, said), n in pairs.items() if true == said)
    low, high = binomtest(right, pairs.total()).proportion_ci(method="wilson")
    share, total = right / pairs.total(), counted(pairs.total(), noun)
    return f"{share:.1%} of {total} (likely {low:.0%} to {high:.0%})"


def cautions(counts: dict[str, int], found: Labelled, noun: str) -> list[str]:
    """Warn of small classes, and give a note on the splits that were set aside."""
    if few := [f"{name!r} ({count})" for name, count in counts.items() if count < FEW]:
        names = ", ".join(few[:_SHOWN]) + (" and more" if few[_SHOWN:] else "")
        advice = f"their score is rough. Give each class {FEW} or more."
        warnings.warn(f"Few {noun}s of {names}: {advice}", stacklevel=4)
    aside = " and ".join(f"{len(own.pairs()):,} {name}" for name, own in found.set_aside.items())
    return [f"Not learned: {aside} {noun}s. `clnb evaluate` scores them."] if aside else []


def skipped_lines(skipped: list[Skipped]) -> list[str]:
    """The files that were left out, and why."""
    others = [file for file in skipped if file.reason == NOT_A_PHOTO]
    named = [file for file in skipped if file.reason != NOT_A_PHOTO] + others[:_SHOWN]
    lines = [f"  {printable(path)}: {reason}" for path, reason in named]
    if rest := Counter(Path(file.path).suffix.lower() for file in others[_SHOWN:]):
        kinds = printable(", ".join(suffix or "none" for suffix, _ in rest.most_common(5)))
        lines.append(f"  {rest.total():,} more with other extensions ({kinds})")
    return [f"Skipped {len(skipped):,}:", *lines] if lines else ["Skipped: none."]
