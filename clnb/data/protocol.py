"""What a benchmark asks of a learner. It holds no data."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from clnb.data.augment import Augmentation

Scenario = Literal["task", "class", "domain"]
Statistics = tuple[float, ...] | tuple[tuple[float, ...]]
"""A number for each channel, or one row with a number for each column."""


@dataclass(frozen=True)
class Form:
    """The type and the range of a benchmark's training samples, which later ones must match."""

    type: Literal["bytes", "floats", "integers"] = "bytes"
    """Bytes are pixels, and reach a network as floats from 0 to 1. The rest reach it unchanged."""
    low: float = 0.0
    high: float = 1.0
    white: int = 255
    """The whole number that stood for white, if the samples were scaled to 0–1."""
    mean: Statistics = ()
    std: Statistics = ()
    """For values far beyond ±1: what the built-in backbones standardise them by."""

    @property
    def unit(self) -> bool:
        """Whether the values are about 0 to 1, and not standardised or on a scale of their own."""
        return self.type != "integers" and self.low > -0.9 and self.high < 1.9

    def __str__(self) -> str:
        return (
            "bytes"
            if self.type == "bytes"
            else f"{self.type} from {self.low:.3g} to {self.high:.3g}"
        )


@dataclass(frozen=True)
class Protocol:
    """The rules of a benchmark, and its default settings."""

    name: str
    shape: tuple[int, ...]
    """Of one sample: for an image, its channels, height and width."""
    online: bool = True
    """One pass over each task."""
    shared_head: bool = False
    scenario: Scenario = "task"
    defaults: dict[str, Any] = field(default_factory=dict)
    """Settings that every method starts from."""
    by_backbone: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Further defaults that come with a backbone, such as LeNet's schedule."""
    like: str | None = None
    """The benchmark whose tuned settings a method borrows, where it has none for this one."""
    own: bool = False
    """Whether the data is the user's, so that nobody has tuned a method on it."""
    tuning_tasks: int = 0
    """Tasks set apart for choosing settings. With none, tuning holds out training data."""
    paper_backbones: tuple[str, ...] = ()
    """The backbones with which a paper reports this benchmark."""
    mean: Statistics = ()
    std: Statistics = ()
    augmentation: Augmentation = Augmentation()
    top5: bool = False
    stated: dict[str, Any] = field(default_factory=dict)
    """The defaults that the user gave. They beat a method's own."""
    form: Form | None = None
    class_names: tuple[str, ...] = ()
    """What the labels 0, 1, ... stand for, where they number a folder's classes."""
    boundaries: bool = True
    """Whether a learner is told where one task ends and the next begins."""
    divides: bool = False
    """Whether the setting `tasks` divides all the classes. Otherwise it can only stop early."""
    budget: int = 0
    """The samples that every replay method may keep in all, if the benchmark fixes that."""
    tasks: int = 1
    """Without boundaries: the tasks in the stream, whose slots a memory has from the start."""

    @property
    def output_a_label(self) -> bool:
        """Whether each label keeps an output of its own from task to task."""
        return self.shared_head and self.scenario != "domain"

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """A sample as the built-in backbones see it: a vector is an image of one row."""
        *channels, height, width = 1, 1, *self.shape
        return math.prod(channels), height, width

    def defaults_for(self, backbone: object = None) -> dict[str, Any]:
        """The default settings when this backbone is used."""
        return self.defaults | self.by_backbone.get(str(backbone), {})
