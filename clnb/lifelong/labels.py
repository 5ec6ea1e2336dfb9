"""Class names as spreadsheets leave them: several spellings of one, and cells that name none."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable

from clnb.errors import InputError

_NO_LABEL = re.compile(r"#(n/a|name\?|(ref|value|null|num|spill|calc|div/0)!)|<?n/?a>|n/a|nan|null")
_SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_DASHES = re.compile(r"[-–—?]+")


def as_text(name: str) -> str:
    """One spelling for a name: macOS splits accents off, and old disks hold bytes of any kind."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def class_name(name: str) -> str:
    """A name that a class may have, in its one spelling."""
    if not (name := as_text(str(name))).strip():
        raise InputError("A class needs a name that is not empty.")
    if re.search(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e]", name):
        raise InputError(f"Bad class name {name!r}: it holds a control character.")
    return name


def tidy(cell: str) -> str:
    """A cell without invisible characters, doubled spaces, or the apostrophe that marks text."""
    cell = " ".join(re.sub("[\u200b\u2060\ufeff]", "", cell).split())
    return re.sub(r"^'(?=[=+\-@\d])", "", cell)


def placeholders(labels: Iterable[str]) -> set[str]:
    """Those that stand for a missing label. Among single characters, `-` and `?` are classes."""
    names = set(labels)
    words = any(len(name) > 1 and name[0].isalpha() for name in names)
    return {n for n in names if _NO_LABEL.fullmatch(n.lower()) or (words and _DASHES.fullmatch(n))}


def key(label: str) -> str:
    """The same for `Pants` and `pants`, and for `1` and `1.0`, but not for the letters A and a."""
    label = re.sub(r"^(-?\d+)[.,]0+$", r"\1", tidy(label))
    return label.casefold() if len(label) > 1 else label


def one_spelling(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Each label's class: the `known` one that it spells, or else its commonest spelling."""
    chosen, counts = {key(name): name for name in known}, Counter(labels)
    for label, _ in counts.most_common():
        chosen.setdefault(key(label), label)
    spellings = {label: chosen[key(label)] for label in counts}
    if other := [f"{a!r} as {b!r}" for a, b in spellings.items() if a != b]:
        warnings.warn(f"Read {', '.join(other[:10])}: one class, spelt in two ways.", stacklevel=2)
    return spellings


def split_named(name: str) -> str | None:
    """`train`, `val` or `test`, if a folder's name or a cell is one of the words for them."""
    word = re.sub(r"[ _-]?(set|data|images)$", "", name.lower())
    return next((split for split, words in _SPLITS.items() if word in words), None)
