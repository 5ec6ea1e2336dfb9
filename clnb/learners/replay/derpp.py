"""Dark Experience Replay++ (Buzzega, Boschini, Porrello, Abati and Calderara, NeurIPS 2020)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.base import Learner
from clnb.memories import Reservoir
from clnb.models.heads import MASKED
from clnb.settings import Count, Size, Strength


class DERPP(Learner):
    """Replay both the labels and the logits that samples had when stored.

    A sample enters a reservoir with the logits that training had just given it, which never
    change. The loss is CE(new) + α MSE(logits, stored logits) + β CE(stored labels), with a
    replay batch of its own for each of the two terms.

    Citation: Buzzega et al., Dark Experience for General Continual Learning: a Strong, Simple
    Baseline, NeurIPS 2020.

    Departures: heads grow, so a sample's logits are compared only on the classes that its head
    had when it was stored. With several `updates`, the last one's logits are stored.

    Defaults: ER's rate and updates, with α searched on permuted MNIST's tuning tasks. The
    many-epoch benchmarks have the authors' α and β for CIFAR-100, and the others are untuned.
    """

    name = "derpp"
    revision = 2  # the reservoir stays fair as it grows
    defaults = {
        "epochs": {"updates": 1, "replay_batch": 32, "strength": 0.3, "label_strength": 0.5},
        "split_digits": {"strength": 0.03},  # LeNet diverges at 0.3 with two logits a task
    }

    memory: Size = 50
    replay_batch: Size = 20
    updates: Count = 3
    strength: Strength = 0.3
    """α: the weight of the stored logits."""
    label_strength: Strength = 1
    """β: the weight of the stored labels."""

    def build(self) -> None:
        super().build()
        self.episodic = Reservoir(self.memory, self.rng, self.protocol.augmentation)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.episodic.grow()
        self.episodic.fair = self.revision > 1

    def observe(self, batch: Batch) -> Tensor:
        terms = [(self.strength, logit_error), (self.label_strength, label_error)]
        terms = [t for t in terms if t[0] and self.replay_batch and len(self.episodic)]
        for _ in range(self.updates):
            olds = [old for _ in terms if (old := self.episodic.sample(self.replay_batch))]
            logits, *replayed = self.together(batch, *olds)
            loss = label_error(logits, batch)
            for (weight, error), now, old in zip(terms, replayed, olds, strict=True):
                loss = loss + weight * error(now, old)
            self.step(loss)
        self.episodic.add(batch.replace(logits=logits.detach(), known=logits > MASKED / 2))
        return loss.detach()


def label_error(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy."""
    return F.cross_entropy(logits, batch.y)


def logit_error(logits: Tensor, old: Batch) -> Tensor:
    """The mean squared distance from the stored logits, over those that were `known` then."""
    gaps = torch.where(old.known, logits[:, : old.logits.shape[1]] - old.logits, 0)
    return gaps.square().sum() / old.known.sum()
