"""How a named benchmark is made from data sets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clnb import summaries
from clnb.data.protocol import Protocol
from clnb.data.samples import fingerprint
from clnb.data.source import ImageSet
from clnb.data.task import Part


@dataclass(frozen=True)
class Recipe:
    """A named benchmark before its data is loaded."""

    protocol: Protocol
    sources: Sequence[Callable[[], ImageSet]]
    parts: Callable[..., list[Part]]
    """Called with each source's images, then `seed` and `tuning`."""
    seeded: bool = True
    """Whether the seed decides which classes or images each task has."""
    ctn_parts: Callable[..., list[Part]] | None = None
    """`parts` under `class_order=ctn`, which also holds out other classes for tuning."""

    @property
    def summary(self) -> str:
        """The benchmark in one line."""
        return summaries.BENCHMARKS[self.protocol.name]

    def fingerprint(self) -> str:
        """A short hash of the data. It loads the data, and downloads it if it must."""
        return fingerprint(*(load().fingerprint for load in self.sources))


def split(images: ImageSet, classes: Sequence[int] | np.ndarray, per_task: int) -> list[Part]:
    """One task for each `per_task` classes of `classes` in turn."""
    groups = np.reshape(classes, (-1, per_task)).tolist()
    return [
        Part(
            [images.classes[label] for label in group],
            images.train.of_classes(group),
            images.test.of_classes(group),
        )
        for group in groups
    ]
