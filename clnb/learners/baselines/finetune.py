"""Finetune, the lower reference."""

import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.base import Learner
from clnb.learners.parts.tensor_step import tensor_step
from clnb.settings import Repeats


class Finetune(Learner):
    """Train on each task in turn, and do nothing against forgetting.

    Each batch makes one SGD step on its cross-entropy. It is the lower reference: what a method
    gains over it is what its defence against forgetting is worth.

    Citation: none of its own; McCloskey and Cohen (1989) describe the forgetting that it shows.

    Departures: the CTN paper gives no rate.

    Defaults: permuted MNIST's three tuning tasks leave little to forget and favour too high a rate,
    so it was chosen on 20 further pixel orders, scored on training images. Split CIFAR's is from
    its tuning tasks, at 10% of the data. Other benchmarks are untuned.
    """

    name = "finetune"
    defaults = {"split_cifar100": {"lr": 0.01}}

    updates: Repeats = 1
    """Steps on each new batch."""

    def observe(self, batch: Batch) -> Tensor:
        for _ in range(self.updates):
            loss = self.update(batch)
        return loss

    @tensor_step
    def update(self, batch: Batch) -> Tensor:
        """One step on one batch."""
        return self.step(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        """Cross-entropy, each sample on its own task's head."""
        return F.cross_entropy(self(batch.x, batch.tasks), batch.y)
