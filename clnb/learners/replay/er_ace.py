"""ER with asymmetric cross-entropy (Caccia et al., ICLR 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.replay.er import ER
from clnb.memories import Reservoir
from clnb.models.heads import MASKED


class ERACE(ER):
    """Replay in which new samples compete only with their own batch's classes.

    Plain cross-entropy on a new class pushes every old class's logit down, and the old features
    move to make way. Here a new sample's loss leaves out the classes that its batch lacks. Only
    the replayed samples, which hold new classes too, teach all classes apart.

    Citation: Caccia et al., New Insights on Reducing Abrupt Representation Change in Online
    Continual Learning, ICLR 2022.

    Departures: the head is linear, as in Avalanche, where the authors' is a cosine. It has no
    output for a class that has not come yet, so there is none to leave unmasked.

    Defaults: ER's, with the rate of Soutif-Cormerais et al. (2023) on `online_cifar100`.
    """

    name = "er_ace"
    defaults = {"online_cifar100": {"lr": 0.025}}

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)

    def recall(self, count: int) -> Batch | None:
        return self.episodic.sample(count)

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        """CE(new) among the batch's classes + CE(old) among all."""
        logits, *replayed = self.together(new, *filter(None, [old]))
        present = (torch.arange(logits.shape[1], device=new.y.device)[:, None] == new.y).any(1)
        loss = F.cross_entropy(logits.masked_fill(~present, MASKED), new.y)
        return loss + F.cross_entropy(replayed[0], old.y) if old else loss
