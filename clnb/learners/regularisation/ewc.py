"""Elastic weight consolidation (Kirkpatrick et al., PNAS 2017)."""

from typing import Literal

from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.baselines.finetune import Finetune
from clnb.learners.parts.fisher import fisher_diagonal
from clnb.learners.parts.penalty import QuadraticPenalty, trainable
from clnb.learners.parts.ranges import Around
from clnb.memories import Ring
from clnb.settings import Count, Strength


class EWC(Finetune):
    """Hold each weight near its earlier values, as firmly as it mattered.

    When a task ends, the diagonal F of the Fisher information says how much its predictions
    depend on each weight. Later tasks add (λ/2) Σ F (θ - θ*)² to their loss, for each earlier
    task. Those terms are merged exactly into one, so storage does not grow.

    Citation: Kirkpatrick et al., Overcoming catastrophic forgetting in neural networks, PNAS 2017.

    Departures: θ* is the weights after the latest task, as in online EWC (Schwarz et al., 2018).
    The paper's own form is `anchors=each`, whose first anchors pull later tasks back out of the
    network. A one-pass stream cannot be read again, so F comes from the task's last
    `fisher_samples` samples, which are then dropped. F is capped at 1 / (lr × λ), past which an
    SGD step would overshoot θ*. CTN's code squares a batch's mean gradient where this squares
    each sample's, so λ does not carry over from it.

    Defaults: permuted MNIST's were chosen on 20 other pixel orders, scored on training images, and
    Split CIFAR's on its tuning tasks at 10% of the data. Other benchmarks are untuned.
    """

    name = "ewc"
    search_space = {"strength": Around(100)}
    defaults = {"permuted_mnist": {"lr": 0.1, "strength": 40}, "split_cifar100": {"strength": 100}}

    strength: Strength = 10
    """λ: how firmly weights are held."""
    anchors: Literal["each", "latest"] = "latest"
    """Whether each task's term keeps its own θ*, or all use the latest, as in online EWC."""
    fisher: Literal["sampled", "empirical"] = "sampled"
    """Whether the Fisher's labels are drawn from the network's prediction or are the true ones."""
    fisher_samples: Count = 250
    """How many of a task's last samples F is measured on."""

    def build(self) -> None:
        super().build()
        self.penalty = QuadraticPenalty()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.recent = Ring(self.fisher_samples, self.rng)
        self.recent.grow()

    def observe(self, batch: Batch) -> Tensor:
        self.recent.add(batch)
        return super().observe(batch)

    def loss(self, batch: Batch) -> Tensor:
        loss = super().loss(batch)
        if not self.strength:
            return loss
        ceiling = 1 / (self.lr * self.strength)
        return loss + self.strength * self.penalty(trainable(self.net), ceiling)

    def end_task(self, task: Task) -> None:
        weights, rng = trainable(self.net), self.rng if self.fisher == "sampled" else None
        consolidate = self.penalty.add if self.anchors == "each" else self.penalty.move
        consolidate(weights, fisher_diagonal(self, weights, [self.recent.read()], rng))
        self.recent = Ring(0, self.rng)
