"""The control for `ctn_plus`, and our best one-pass method among all classes."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, to_float
from clnb.data.views import distorted
from clnb.learners.parts.losses import cloning
from clnb.learners.parts.plus import Plus
from clnb.learners.replay.er_distill import ERDistill
from clnb.models import evaluating
from clnb.models.readouts import RoundedDiscriminant
from clnb.settings import Share


class ERPlus(Plus, ERDistill):
    """Everything in `ctn_plus` but the controller.

    It is to `ctn_plus` what `er_distill` is to CTN: replay with the same steps, cloning term and
    ingredients. With `strength=0` it does not clone either.

    Among all classes, replay favours the newest ones, which fill most of each step. Two settings
    undo that: `adjust_logits` in training, and `discriminant` in answering.

    Citation: this project's own, on Chaudhry et al., arXiv 1902.10486, 2019. The adjustment follows
    Menon et al., Long-tail learning via logit adjustment, ICLR 2021.

    Departures: it has no paper. With nothing to hold out, it replays from every slot.

    Defaults: those of `ctn_plus`, with no search of its own. Only `online_cifar100` has others: the
    best of four trials on held-out training images, with five tasks, 500 slots and one seed.
    """

    name = "er_plus"
    defaults = {
        "online_cifar100": {"lr": 0.06, "replay_batch": 20, "strength": 0, "weight_decay": 5e-4}
        | {"adjust_logits": True, "discriminant": True, "distort": 0.5}
    }

    adjust_logits: bool = False
    """Under `scenario=class`: whether training adds the log of each class's share of a step to its
    logit, so that the network need not learn those shares."""
    discriminant: bool = False
    """Under `scenario=class`: whether an answer with no task comes from linear discriminant
    analysis of the memory's features. The head's own is then the rule `head`."""
    distort: Share = 0
    """The share of each replayed batch that is cropped and recoloured, as SCR's copies are."""

    new_classes: Tensor

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {
            "adjust_logits discriminant": settings["scenario"] != "class"
        }

    def build(self) -> None:
        super().build()
        self.readout: RoundedDiscriminant | None = None
        if self.discriminant and self.protocol.scenario == "class":
            self.readout = RoundedDiscriminant(self.net.backbone.width)

    @property
    def adjusts(self) -> bool:
        """Whether `adjust_logits` is on and applies."""
        return self.adjust_logits and self.protocol.scenario == "class"

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if self.adjusts:
            shares = torch.zeros_like(self.net.heads.bias[0])
            shares[task.spec.outputs] = 1 / len(task.spec.outputs)
            self.register_buffer("new_classes", shares, persistent=False)

    def update(self, new: Batch, old: Batch | None) -> Tensor:
        old = self.augmented(old)
        if old and (count := int(self.distort * len(old))):
            copies = distorted(to_float(old.raw[:count]), self.rng)
            old = old.replace(x=torch.cat([copies, old.x[count:]]))
        return super().update(new, old)

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        """With `adjust_logits`, every sample counts alike, and the memory's classes are even."""
        if not (self.adjusts and old):
            return super().loss(new, old)
        logits, replayed = self.together(new, old)
        expected = len(new) * self.new_classes + len(old) / len(self.new_classes)
        adjusted = torch.cat([logits, replayed]) + expected.log()
        loss = 2 * F.cross_entropy(adjusted, torch.cat([new.y, old.y]))
        if self.strength:
            loss = loss + self.strength * cloning(replayed, old.soft, self.temperature)
        return loss

    def features(self, x: Tensor) -> Tensor:
        """What an answer is read from."""
        views = (x, x.flip(3)) if self.mirror_test else (x,)
        with self.runtime.autocast():
            return torch.stack([self.net.backbone(view).float() for view in views]).mean(0)

    def prepare_to_answer(self) -> None:
        """Fit the discriminant to the memory, as the network sees it now."""
        if not self.readout:
            return
        self.readout = RoundedDiscriminant(self.net.backbone.width).to(self.runtime.device)
        self.readout.grow(self.net.heads.sizes[0])
        with evaluating(self), self.runtime.uncompiled():
            for old in self.episodic.in_parts():
                self.readout.add(self.features(old.x), old.y)

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        if not self.readout:
            return super().scores_without_task(x)
        features, outputs = self.features(x), [i for spec in self.specs for i in spec.outputs]
        return {
            "task_unknown": self.readout(features)[:, outputs],
            "head": self.net.heads(features, None)[:, outputs],
        }
