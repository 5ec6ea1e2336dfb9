"""CTN with EWC in place of behavioural cloning (Table 8 of its paper)."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from clnb.data import Task
from clnb.learners.ctn.ctn import CTN
from clnb.learners.parts.fisher import fisher_diagonal
from clnb.learners.parts.penalty import QuadraticPenalty, trainable
from clnb.settings import Strength


class CTNEWC(CTN):
    """CTN whose inner step adds EWC's penalty to replay, in place of cloning.

    The penalty holds the base network and the heads. The controller is free.

    Citation: Pham et al., Contextual Transformation Networks for Online Continual Learning, ICLR
    2021, Appendix D.

    Departures: the paper gives no details. The Fisher comes from the task's episodic memory, with
    labels drawn from the network's prediction. As in `ewc`, it is capped, and anchored at the
    latest weights.

    Defaults: CTN's, with λ from the middle of a flat range on permuted MNIST's tuning tasks, and
    the best of three on Split CIFAR's at 10% of the data. On other benchmarks λ is untuned.
    """

    name = "ctn_ewc"
    defaults = {"split_cifar100": {"strength": 1}}

    strength: Strength = 10
    """λ of EWC's penalty."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"temperature cloning soft_labels": True}

    def build(self) -> None:
        super().build()
        self.penalty = QuadraticPenalty()

    def cloning_loss(self, logits: Tensor, soft: Tensor) -> Tensor:
        """What takes the place of the cloning term in equation 6."""
        return self.penalty(trainable(self.net), ceiling=1 / (self.lr * self.strength))

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        weights, episodic = trainable(self.net), self.memories.episodic
        if len(rows := episodic.rows(task.index)):
            fisher = fisher_diagonal(self, weights, [episodic.read(rows)], self.rng)
            self.penalty.move(weights, fisher)
