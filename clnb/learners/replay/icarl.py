"""iCaRL in its original, class-incremental form (Rebuffi et al., CVPR 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Task, TaskSpec
from clnb.learners.parts.rehearsal import Rehearsal
from clnb.models import evaluating


class ICaRL(Rehearsal):
    """Replay herded exemplars, distil, and answer with the nearest class mean.

    Each class has a sigmoid output. On the new data and the exemplars, the new classes learn the
    labels and the old ones learn the previous network's outputs. Those outputs only shape the
    features: an image gets the class whose exemplars' mean feature is nearest, with no need for
    the task.

    Citation: Rebuffi, Kolesnikov, Sperl and Lampert, iCaRL: Incremental Classifier and
    Representation Learning, CVPR 2017.

    Departures: the memory grows with the tasks, to the paper's 2,000 images at the end of
    CIFAR-100; ``fixed_memory=true memory=2000`` has them all from the start, as the paper does.
    Exemplars are added to each batch of new data in proportion, not shuffled into it. The loss is
    a sum over the classes, so the paper's rate of 2 does not carry over. Until a task has ended,
    the sigmoid outputs answer.

    Defaults: the CIFAR settings are the benchmark's, and untuned.
    """

    name = "icarl"

    means: Tensor

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.register_buffer("means", torch.zeros_like(self.net.heads.weight[0]))

    def loss(self, logits: Tensor, y: Tensor, then: Tensor | None) -> Tensor:
        """Algorithm 3: binary cross-entropy, summed over the classes."""
        targets = F.one_hot(y, logits.shape[1]).float()
        if then is not None:
            old = sorted(set(range(then.shape[1])) - set(self.specs[-1].outputs))
            targets[:, old] = then[:, old].sigmoid()
        return F.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(y)

    def end_task(self, task: Task) -> None:
        """The features have changed, so every class's mean is taken again."""
        with evaluating(self):
            sums = sum(
                F.one_hot(batch.y, len(self.means)).float().T @ self.features(batch.x)
                for batch in self.stored(self.exemplars)
            )
        self.means.copy_(F.normalize(torch.as_tensor(sums)))

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        """Algorithm 1: between unit vectors, the nearest mean has the largest product."""
        if not self.means.any():  # within a task, the new classes have no exemplars yet
            return self.net(x, None)
        return self.features(x) @ self.means.T
