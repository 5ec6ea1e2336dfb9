"""RanPAC (McDonnell, Gong, Parvaneh, Abbasnejad and van den Hengel, NeurIPS 2023)."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task
from clnb.learners.base import Learner, Observe
from clnb.learners.parts.closed_form import ClosedForm
from clnb.learners.parts.networks import with_corrections
from clnb.learners.parts.ranges import Around
from clnb.models.readouts import ClassMeans, RandomRidge
from clnb.settings import Count, Rate, Width

PHOTOS = ("cifar100_10", "split_cifar100", "online_cifar100", "split_mini_imagenet", "core50")


class RanPAC(ClosedForm):
    """Ridge regression on a wide random layer over frozen features.

    A fixed random layer with a ReLU makes the classes easier to part with a linear rule. The rule
    has a closed form in two sums, so the result is that of seeing all the data at once. With
    `adapt`, small corrections of the network first train on the first task, and then freeze.

    Citation: McDonnell et al., RanPAC: Random Projections and Pre-trained Models for Continual
    Learning, NeurIPS 2023.

    Departures: λ is one setting, relative to the features' size, where the authors search 17
    values on a split of each task. The corrections are of low rank and train with Adam, where
    theirs are AdaptFormer's with SGD.

    Defaults: the authors' width on photos. `ridge` was chosen on held-out CIFAR-100 images.
    """

    name = "ranpac"
    defaults = dict.fromkeys(PHOTOS, {"units": 10_000})
    search_space = {"ridge": Around(30)}

    optimiser, lr, momentum, weight_decay = "adam", 1e-3, 0.9, 0.0
    units: Annotated[Count, Field(le=40_000)] = 2000
    """The width of the random layer. It keeps 4 × units² bytes."""
    ridge: Rate = 0.1
    """λ, as a multiple of the mean squared length of the random layer's output."""
    adapt: bool = False
    """Whether the first task also trains corrections of the network, for the `epochs`."""
    rank: Width = 8
    """Of each of those corrections."""

    @classmethod
    def _needs_boundaries(cls, settings: Mapping[str, Any]) -> bool:
        return bool(settings["adapt"])

    def make_classifier(self, width: int) -> ClassMeans:
        return RandomRidge(width, self.units, self.ridge)

    def build(self) -> None:
        super().build()
        if self.adapt:
            self.revisits = True
            self.net.backbone = with_corrections(self.net.backbone, self.rank)

    def fit(
        self, task: Task, observe: Observe | None = None, trains: nn.Module | None = None
    ) -> None:
        if self.adapt and not task.index:
            self.adapt_to(task)
        self.net.backbone.requires_grad_(False)
        super().fit(task, observe, trains)

    def adapt_to(self, task: Task) -> None:
        """Train the corrections through a head that is then thrown away."""
        backbone = self.net.backbone
        head = nn.Linear(backbone.network.width, len(task.labels)).to(self.runtime.device)

        def observe(batch: Batch) -> Tensor:
            with self.runtime.autocast():
                logits = head(backbone(batch.x)).float()
            return self.step(F.cross_entropy(logits, batch.y))

        self.optimizer = Learner.make_optimizer(self, [*backbone.parameters(), *head.parameters()])
        Learner.fit(self, task, observe, trains=head)
        self.optimizer = self.make_optimizer(())
