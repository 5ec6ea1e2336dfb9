"""The base of the methods that store no sample, and so get all they can from each task."""

from dataclasses import replace
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task, to_float
from clnb.data.batch import rows_on
from clnb.data.views import distorted
from clnb.learners.base import Learner, Observe
from clnb.learners.parts.task_intake import LEAST_BATCH_AS_PUBLISHED
from clnb.settings import Count, Rate, Share


class FromScratch(Learner):
    """A subclass gives `update`. It answers among all classes, from a second look at each task."""

    scenarios = ("class",)
    revisits = True

    first_epochs: Annotated[Count, Field(le=100)] = 1
    """The first task, on whose features all others build, gets this multiple of `epochs`."""
    first_rate: Rate = 1
    """It learns at this multiple of `lr`."""
    distortion: Share = 0
    """The share of images that are cropped hard and recoloured, in place of being shifted."""
    short_batch: bool = False
    """Whether a few leftover images take a step of their own. That step ends each
    epoch, and its noise stays in the weights and in batch norm's statistics."""

    def rate_factor(self, epoch: int, epochs: int) -> float:
        first = len(self.specs) == 1
        return super().rate_factor(epoch, epochs) * (self.first_rate if first else 1)

    def fit(
        self, task: Task, observe: Observe | None = None, trains: nn.Module | None = None
    ) -> None:
        epochs = task.epochs * (1 if task.index else self.first_epochs)
        least = LEAST_BATCH_AS_PUBLISHED if self.short_batch else None
        super().fit(replace(task, epochs=epochs, least_batch=least), observe, trains)

    def observe(self, batch: Batch) -> Tensor:
        return self.update(batch.replace(x=self.view(batch)))

    def view(self, batch: Batch) -> Tensor:
        """The batch's images, some of them distorted."""
        if not self.distortion:
            return batch.x
        chosen = self.rng.random([len(batch)] + [1] * (batch.x.ndim - 1)) < self.distortion
        strong = distorted(to_float(batch.raw), self.rng)
        return torch.where(rows_on(strong.device, chosen), strong, batch.x)

    def update(self, batch: Batch) -> Tensor:
        """One step on one batch."""
        raise NotImplementedError
