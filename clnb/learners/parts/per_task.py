"""The base of the methods that run another network for each task."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.base import Learner
from clnb.learners.parts.tensor_step import tensor_step
from clnb.models.heads import MASKED


class PerTaskLearner(Learner):
    """A subclass gives `task_logits`. It trains on the newest task, and must be told the task."""

    scenarios = ("task",)

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        """The logits of one task's network."""
        raise NotImplementedError

    @tensor_step
    def observe(self, batch: Batch) -> Tensor:
        return self.step(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        """Cross-entropy on the newest task."""
        with self.runtime.autocast():
            return F.cross_entropy(self.task_logits(batch.x, len(self.specs) - 1).float(), batch.y)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        assert tasks is not None, f"{type(self).__name__} needs each sample's task"
        width = max(max(spec.outputs) for spec in self.specs) + 1
        logits = torch.full((len(x), width), MASKED, device=x.device)
        for task in tasks.unique().tolist():
            own = self.task_logits(x[tasks == task], task)
            logits[tasks == task, : own.shape[1]] = own.to(logits)
        return logits
