"""What a model folder's files say of themselves."""

import hashlib
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, Field

FORMAT = 3
MARK = 8  # bytes of a photo's digest that a task keeps, so that it is not scored on that photo
Kind = Literal["linear", "calibration"]


class BaseInfo(BaseModel, frozen=True):
    """`model.json`, in a folder for photos."""

    noun: ClassVar[str] = "photo"
    format: int = FORMAT
    backbone: str
    size: Annotated[int, Field(ge=1, le=1024)]
    enlarging: Literal["bilinear", "bicubic"]
    """For a photo with no side longer than `size`. Any other is scaled bilinearly."""
    depth: int
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    early: list[str]
    """The stages that no task changes."""
    late: list[str]
    """The stages that a task may calibrate."""
    sha256: str
    """Of `base.safetensors`."""
    check: list[float]
    """The first features of a test pattern, to notice a network whose code has changed."""
    encoder: str | None = None
    """The SHA-256 of `encoder.onnx`, if the folder has one."""

    @property
    def identity(self) -> str:
        """What two bases share if a task of one works on the other."""
        facts: tuple[Any, ...] = (self.sha256, self.size, self.mean, self.std, self.late)
        if self.enlarging != "bilinear":  # stored tasks hold the identity without it
            facts += (self.enlarging,)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


class TextInfo(BaseModel, frozen=True):
    """`model.json`, in a folder for texts."""

    noun: ClassVar[str] = "text"
    format: int = FORMAT
    backbone: str
    prompt: str
    """What the encoder expects before each text."""
    tokenizer: str
    """The SHA-256 of `tokenizer.json`."""
    encoder: str
    """The SHA-256 of `encoder.onnx`."""

    @property
    def identity(self) -> str:
        """What two folders share if the features of one mean the same in the other."""
        return self.encoder


ModelInfo = BaseInfo | TextInfo


class ClassesInfo(BaseModel, frozen=True):
    """The header of `classes.safetensors`."""

    format: int = FORMAT
    labels: list[str]
    photos: list[int]
    right: list[int]
    """Of each class's `scored` samples, by cross-validation."""
    scored: list[int]
    base: str

    def numbers(self) -> np.ndarray:
        """The class of each row of the file's features."""
        return np.arange(len(self.labels)).repeat(self.photos)

    def accuracies(self) -> list[float | None]:
        """Each class's percent right. A class that has no rival has no score."""
        pairs = zip(self.right, self.scored, strict=True)
        return [100 * r / n if n and len(self.labels) > 1 else None for r, n in pairs]


class TaskInfo(BaseModel, frozen=True):
    """What a task's file says of it."""

    format: int = FORMAT
    name: str
    labels: list[str]
    kind: Kind
    photos: int
    accuracy: float | None
    """Percent of the held-out photos, if there were any."""
    settings: dict[str, Any]
    versions: dict[str, str]
    base: str
    """The identity of the base that it was learned on."""
    counts: list[int]
    """Each class's photos, if they are known."""
    number: int = 0
    """Its place in the order of learning."""
