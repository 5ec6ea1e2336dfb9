"""Progress and Compress (Schwarz et al., ICML 2018)."""

from collections.abc import Callable
from copy import deepcopy
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task
from clnb.learners.base import Learner
from clnb.learners.parts.fisher import fisher_diagonal
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.penalty import QuadraticPenalty, trainable
from clnb.models import Backbone, Network
from clnb.models.columns import Column
from clnb.models.layers import hidden_layers, standardiser
from clnb.settings import Count, Rate, Share, Strength

Teacher = Callable[[Tensor], Tensor]


class ProgressCompress(Learner):
    """Learn a task in a spare column, then distil it into a knowledge base.

    To *progress*, an active column learns the task while it reads the frozen base through
    adapters. To *compress*, the base learns the column's answers on the same data, under online
    EWC. The column is then dropped and the base answers for every task, so only the heads grow.

    Citation: Schwarz, Luketina, Czarnecki, Grabska-Barwinska, Teh, Pascanu and Hadsell,
    Progress & Compress: A scalable framework for continual learning, ICML 2018.

    Departures: the column starts afresh for every task. While the base changes, the column reads
    a frozen copy of it. The Fisher is not normalised, and is capped as in `ewc`.

    Defaults: λ was checked on held-out digits, not searched. The CIFAR settings are untuned.
    """

    name = "progress_compress"
    revisits = True
    scenarios = ("task",)
    backbones = ("lenet", "mlp")
    backbone = "lenet"
    defaults = {"permuted_mnist": {"backbone": "mlp", "lr": 0.1}}

    strength: Strength = 100
    """λ."""
    retention: Share = 0.95
    """γ, the share of the earlier tasks' Fisher that each task keeps."""
    adapter_width: Annotated[Rate, Field(le=1_000)] = 0.25
    """The hidden width of an adapter, as a share of the layer that it reads."""
    fisher_samples: Count = 250
    """How many of a task's samples its Fisher information is measured on."""

    def build(self) -> None:
        base = Column(hidden_layers(self.backbone, self.protocol.shape), self.protocol.shape[0])
        backbone = Backbone([base], base.widths[-1:], activation=nn.Identity())
        backbone.normalise = standardiser(self.protocol.mean, self.protocol.std)
        self.net = Network(backbone, self.protocol.shared_head)
        self.penalty = QuadraticPenalty()

    def train_on(self, task: Task) -> None:
        self.grow(task.spec)
        self.compress(task, self.progress(task))

    def progress(self, task: Task) -> Teacher:
        """Train an active column on the task (equation 1), and return what gives its logits."""
        self.runtime.place(self)
        base = deepcopy(self.net.backbone.stages[0]).requires_grad_(False)
        classes = max(task.spec.outputs) + 1
        active = Column(
            base.layers,
            self.protocol.shape[0],
            classes,
            others=[base.widths],
            gated=True,
            reduction=self.adapter_width,
        )
        self.runtime.place(active)

        def logits(x: Tensor) -> Tensor:
            with self.runtime.autocast():
                x = self.net.backbone.normalise(x)
                return active(x, [base.activations(x)]).float()

        self.optimizer = self.make_optimizer(active.parameters())
        self.fit(task, lambda b: self.step(F.cross_entropy(logits(b.x), b.y)), trains=active)
        return logits

    def compress(self, task: Task, teacher: Teacher) -> None:
        """Train the base on KL(column ‖ base) and online EWC's penalty, then update that."""
        self.begin_task(task)
        weights, strength = trainable(self.net), self.strength * self.retention

        def observe(batch: Batch) -> Tensor:
            with torch.no_grad():
                target = teacher(batch.x)
            loss = divergence(target, self(batch.x, batch.tasks)[:, : target.shape[1]])
            if strength:
                loss = loss + strength * self.penalty(weights, 1 / (self.lr * strength))
            return self.step(loss)

        self.fit(task, observe, trains=self)
        _, some = task.hold_out(min(1, self.fisher_samples / task.size))
        fisher = fisher_diagonal(self, weights, some.plain(), self.rng)
        self.penalty.move(weights, fisher, keep=self.retention)
