"""`classes.safetensors`: each learned sample, the user's corrections, and the fitted head."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from clnb.errors import InputError
from clnb.lifelong import copies
from clnb.lifelong.encoding import Read
from clnb.lifelong.folder import Folder
from clnb.lifelong.head import Head
from clnb.lifelong.headers import ClassesInfo
from clnb.lifelong.labels import key
from clnb.lifelong.sources import MAX_CLASSES
from clnb.lifelong.tensors import Arrays, pack

MAX_SAMPLES = 500_000
ID_DIGITS = 12
SAME_TEXT = 0.02  # in place of `copies.NEAR`, within which texts may well mean different things


class Sample(NamedTuple):
    """What a model knows of one photo or text. Once it is removed, that is only `refused`."""

    label: str = ""
    name: str = ""
    """Its file's name, or its table's name and its line."""
    colours: str = ""
    """A photo's `photos.colours`, in hexadecimal."""
    part: int = 0
    """Which of the classes that were merged into its own it came from, counted from 1."""
    refused: tuple[str, ...] = ()
    """The `key` of each label that a correction took from it."""
    features: Any = None
    """Of length 1, in float16."""


@dataclass
class Learned:
    """Each sample under its digest, and each former name's class under the name's `key`."""

    samples: dict[bytes, Sample] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        """From what `arrays` gave."""
        notes, features = json.loads(arrays["notes"].tobytes()), iter(arrays["features"])
        samples = {
            digest.tobytes(): Sample(
                label, name, colours, part, (*refused,), next(features) if label else None
            )
            for digest, (label, name, colours, part, refused) in zip(
                arrays["digests"], notes["samples"], strict=True
            )
        }
        return cls(samples, notes["renamed"])

    @classmethod
    def stored(cls, folder: Folder) -> Self:
        """What a folder has learned, which may be nothing."""
        stored = folder.classes()
        return cls.of(stored[1]) if stored else cls()

    def arrays(self) -> Arrays:
        """As a file holds it, in an order that no history affects."""
        digests = sorted(self.samples, key=lambda digest: (self.samples[digest].label, digest))
        samples = [self.samples[digest] for digest in digests]
        notes = {"samples": [sample[:-1] for sample in samples], "renamed": self.renamed}
        return {
            "digests": np.frombuffer(b"".join(digests), np.uint8).reshape(-1, 32),
            "features": np.array([s.features for s in samples if s.label], np.float16),
            "notes": np.frombuffer(json.dumps(notes, sort_keys=True).encode(), np.uint8),
        }

    def copy(self) -> "Learned":
        """One that can be changed apart."""
        return Learned(dict(self.samples), dict(self.renamed))

    @property
    def counts(self) -> dict[str, int]:
        """Each class's samples, in the order of the names."""
        return dict(sorted(Counter(s.label for s in self.samples.values() if s.label).items()))

    def table(self) -> tuple[list[bytes], np.ndarray, np.ndarray, np.ndarray]:
        """The digests, features, class numbers and parts of the samples that have a class."""
        numbers = {label: number for number, label in enumerate(self.counts)}
        known = {digest: sample for digest, sample in self.samples.items() if sample.label}
        features = np.array([sample.features for sample in known.values()], np.float32)
        y = np.array([numbers[sample.label] for sample in known.values()], int)
        return list(known), features, y, self.parts(known)

    def parts(self, digests: Iterable[bytes]) -> np.ndarray:
        """Those of some samples."""
        return np.array([self.samples[digest].part for digest in digests], int)

    def originals(self, reads: list[Read]) -> list[bytes | None]:
        """The digest of the learned sample that each of these is, or is a near copy of."""
        digests, features, y, _ = self.table()
        if not (digests and reads):
            return [None] * len(reads)
        given, known = np.array([read.features for read in reads]), set(digests)
        nearness = copies.NEAR if reads[0].colours else SAME_TEXT
        rows = copies.originals(given, features, nearness * copies.spread(features, y))
        near = (digests[row] if row >= 0 else None for row in rows)
        return [r.digest if r.digest in known else d for r, d in zip(reads, near, strict=True)]

    def of_class(self, label: str) -> list[bytes]:
        """The digests of a class."""
        return [digest for digest, sample in self.samples.items() if sample.label == label]

    def correct(self, digest: bytes, label: str, part: int = 0) -> None:
        """Give a sample another label, or remove it with `""`. It refuses the one that it had."""
        sample = self.samples[digest]
        refused = tuple(sorted({*sample.refused, key(sample.label)} - {key(label), ""}))
        changed = sample._replace(label=label, part=part) if label else Sample()
        self.samples[digest] = changed._replace(refused=refused)

    def contents(self, base: str) -> tuple[bytes | None, Counter[tuple[str, str]], Head | None]:
        """The file, how often each (true label, answer) came up, and the fitted head."""
        from clnb.lifelong.cross_validation import fit  # slow to import

        counts, arrays, head = self.counts, self.arrays(), None
        if len(counts) > MAX_CLASSES or len(arrays["features"]) > MAX_SAMPLES:
            raise InputError(
                f"That makes {len(counts):,} classes and {len(arrays['features']):,} samples. "
                f"The limits are {MAX_CLASSES:,} and {MAX_SAMPLES:,}."
            )
        labels, answers = list(counts), Counter[tuple[str, str]]()
        if counts:
            head, truth, said = fit(*self.table()[1:])
            arrays |= head.arrays()
            answers.update((labels[a], labels[b]) for a, b in zip(truth, said, strict=True))
        scored = Counter(true for true, _ in answers.elements())
        info = ClassesInfo(
            labels=labels,
            photos=list(counts.values()),
            right=[answers[label, label] for label in labels],
            scored=[scored[label] for label in labels],
            base=base,
        )
        return pack(info.model_dump(), arrays) if self.samples else None, answers, head
