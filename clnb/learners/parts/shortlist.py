"""Inferring the task from a pretrained network's frozen features, at a cost that stays flat."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from clnb.data import Batch, TaskSpec
from clnb.models import Backbone
from clnb.models.heads import MASKED
from clnb.models.readouts import RandomRidge

SHARPNESS = 12.0
"""Puts ridge regression's outputs on the scale of logits. It was fitted on held-out images."""
RIDGE = 0.1

Expert = Callable[[Tensor, int], Tensor]
"""Given some images and a task, its evidence for each of its classes."""


class Shortlist(nn.Module):
    """A closed-form classifier over all tasks' classes. It keeps sums, and no image."""

    def __init__(self, width: int, units: int, plain: Backbone | None) -> None:
        super().__init__()
        self.plain, self.classifier = plain, RandomRidge(width, units, RIDGE)
        self.starts = [0]  # each task's first column

    def grow(self, spec: TaskSpec) -> None:
        """Add a task's classes."""
        self.starts.append(self.starts[-1] + len(spec.labels))
        self.classifier.grow(self.starts[-1])

    def add(self, features: Tensor, batch: Batch, spec: TaskSpec) -> None:
        """Count the frozen features of a batch of the newest task."""
        places = (batch.y[:, None] == batch.y.new_tensor(spec.outputs)).int().argmax(1)
        self.classifier.add(features, self.starts[spec.index] + places)

    def forward(self, x: Tensor, prior: Tensor, length: int, expert: Expert) -> Tensor:
        """The classifier's `prior`, plus the evidence of each image's `length` likeliest tasks."""
        prior = SHARPNESS * prior
        tasks = prior.split(torch.tensor(self.starts).diff().tolist(), 1)
        likeliest = torch.stack([own.amax(1) for own in tasks], 1).topk(min(length, len(tasks)))
        scores = torch.full_like(prior, MASKED)
        for task in likeliest.indices.unique().tolist():
            rows = (likeliest.indices == task).any(1)
            columns = slice(self.starts[task], self.starts[task + 1])
            scores[rows, columns] = prior[rows, columns] + expert(x[rows], task)
        return scores
