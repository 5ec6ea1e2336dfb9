"""Dark Experience Replay++ (Buzzega, Boschini, Porrello, Abati and Calderara, NeurIPS 2020)."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.replaying import Replaying
from clnb.learners.parts.tensor_step import tensor_step
from clnb.memories import Reservoir
from clnb.models.heads import MASKED
from clnb.settings import Repeats, Size, Strength, WidthOrZero


class DERPP(Replaying):
    """Replay both the labels and the logits that samples had when stored.

    A sample enters a reservoir with the logits that training had just given it, which never
    change. The loss is CE(new) + α MSE(logits, stored logits) + β CE(stored labels), with a
    replay batch of its own for each of the two terms.

    Citation: Buzzega et al., Dark Experience for General Continual Learning: a Strong, Simple
    Baseline, NeurIPS 2020.

    Departures: the authors' head has every class from the start, and so has ours on their
    `split_cifar10` and `tiny_imagenet`. Elsewhere it grows past `first_outputs`, and a sample's
    logits are compared only on the classes that its head had when it was stored. With several
    `updates`, the last one's logits are stored.

    Defaults: ER's rate and updates, with α searched on permuted MNIST's tuning tasks. The
    many-epoch benchmarks have the authors' α and β for CIFAR-100, and the others are untuned.
    """

    name = "derpp"
    search_space = {"strength": Around(10), "label_strength": Around(3)}
    defaults = {
        "epochs": {"updates": 1, "replay_batch": 32, "strength": 0.3, "label_strength": 0.5},
        "split_mnist": {"updates": 1, "replay_batch": 10, "strength": 0.03},
        "online_cifar100": {"replay_batch": 10, "strength": 0.1},
        "split_cifar10": {"first_outputs": 10},
        "tiny_imagenet": {"first_outputs": 200},
        "split_digits": {"strength": 0.03},  # LeNet diverges at 0.3 with two logits a task
    }

    replay_batch: Size = 20
    """Stored samples replayed in a step, for each of the two terms."""
    updates: Repeats = 3
    """Steps on each new batch."""
    strength: Strength = 0.3
    """α: the weight of the stored logits."""
    label_strength: Strength = 1
    """β: the weight of the stored labels."""
    first_outputs: WidthOrZero = 0
    """The outputs that a head for all classes starts with. Give it the number of classes, if that
    is known: the stored logits then hold later classes down on earlier samples."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"first_outputs": settings["scenario"] != "class"}

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        if self.protocol.scenario == "class":
            self.net.grow(self.first_outputs)
        self.episodic.grow()

    def observe(self, batch: Batch) -> Tensor:
        weights = (self.strength, self.label_strength)
        for new in self.views(batch, self.updates):
            olds = [self.episodic.sample(self.replay_batch if weight else 0) for weight in weights]
            outcome = self.update(new, *olds)
        logits = outcome[1:].view(len(batch), -1)
        self.episodic.add(batch.replace(logits=logits, known=logits > MASKED / 2))
        return outcome[0]

    @tensor_step
    def update(self, new: Batch, for_logits: Batch | None, for_labels: Batch | None) -> Tensor:
        """One step. It returns the loss and then the new batch's logits, as one vector."""
        logits, *replayed = self.together(new, *filter(None, (for_logits, for_labels)))
        loss = label_error(logits, new)
        if for_logits:
            loss = loss + self.strength * logit_error(replayed[0], for_logits)
        if for_labels:
            loss = loss + self.label_strength * label_error(replayed[-1], for_labels)
        return torch.cat([self.step(loss)[None], logits.detach().flatten()])


def label_error(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy."""
    return F.cross_entropy(logits, batch.y)


def logit_error(logits: Tensor, old: Batch) -> Tensor:
    """The mean squared distance from the stored logits, over those that were `known` then."""
    gaps = torch.where(old.known, logits[:, : old.logits.shape[1]] - old.logits, 0)
    return gaps.square().sum() / old.known.sum()
