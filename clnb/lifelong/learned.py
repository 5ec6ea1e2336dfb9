"""`classes.safetensors`: each learned photo's class, digest and features, and their classifier."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from clnb.errors import InputError
from clnb.experiment.storage import checksum_of, serialise_state
from clnb.lifelong.classifier import Classifier, Fitted, class_means, fit
from clnb.lifelong.sources import MAX_CLASSES
from clnb.models.discriminant import Cloud

FORMAT = 1
MAX_PHOTOS = 500_000


class ClassesInfo(BaseModel, frozen=True):
    """The file's header."""

    format: int = FORMAT
    labels: list[str]
    photos: list[int]
    right: list[int]
    """Of each class's `scored` photos, by cross-validation."""
    scored: list[int]
    base: str
    checksum: int


class Grown(NamedTuple):
    """What answers need of the file."""

    info: ClassesInfo
    classifier: Classifier
    cloud: Cloud

    @classmethod
    def of(cls, info: ClassesInfo, tensors: dict[str, Tensor]) -> Self:
        """From the file's contents."""
        return cls(
            info,
            Classifier(**tensors),
            Cloud(*(tensors[f"cloud.{name}"] for name in Cloud._fields)),
        )


@dataclass
class Learned:
    """Each photo's label and features of length 1, under its digest."""

    photos: dict[bytes, tuple[str, Tensor]] = field(default_factory=dict)

    @classmethod
    def of(cls, info: ClassesInfo, tensors: dict[str, Tensor]) -> Self:
        """From the file's contents."""
        labels = np.repeat(np.array(info.labels, object), info.photos)
        rows = zip(tensors["digests"].numpy(), labels, tensors["features"], strict=True)
        return cls({digest.tobytes(): (label, features) for digest, label, features in rows})

    @property
    def counts(self) -> dict[str, int]:
        """Each class's photos, in the order of the names."""
        return dict(sorted(Counter(label for label, _ in self.photos.values()).items()))

    def in_order(self) -> tuple[list[bytes], Tensor, Tensor]:
        """The digests, features and class numbers, in an order that no history affects."""
        digests = sorted(self.photos, key=lambda digest: (self.photos[digest][0], digest))
        counts = torch.tensor(list(self.counts.values()))
        features = torch.stack([self.photos[digest][1] for digest in digests])
        return digests, features, torch.arange(len(counts)).repeat_interleave(counts)

    def contents(self, base: str) -> tuple[bytes, Fitted]:
        """The file for these photos on the base of this identity, and its classifier."""
        counts = self.counts
        if len(counts) > MAX_CLASSES or len(self.photos) > MAX_PHOTOS:
            raise InputError(
                f"That makes {len(counts):,} classes and {len(self.photos):,} photos. The limits "
                f"are {MAX_CLASSES:,} and {MAX_PHOTOS:,}."
            )
        digests, features, y = self.in_order()
        fitted = fit(features, y, len(counts))
        means, step = class_means(features.float(), y, len(counts)), len(y) // 1024 + 1
        cloud = Cloud.around(means, features[::step] - means[y[::step]])
        tensors = fitted.classifier.state_dict() | {"features": features}
        tensors |= {f"cloud.{name}": value for name, value in cloud._asdict().items()}
        tensors["digests"] = torch.tensor(np.frombuffer(b"".join(digests), np.uint8)).view(
            len(y), -1
        )
        truth = y[fitted.rows]
        info = ClassesInfo(
            labels=list(counts),
            photos=list(counts.values()),
            right=truth[fitted.distances.argmin(1) == truth]
            .bincount(minlength=len(counts))
            .tolist(),
            scored=truth.bincount(minlength=len(counts)).tolist(),
            base=base,
            checksum=checksum_of(tensors),
        )
        return serialise_state(tensors, {"clnb": info.model_dump_json()}), fitted
