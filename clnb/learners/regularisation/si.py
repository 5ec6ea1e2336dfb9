"""Synaptic intelligence (Zenke, Poole and Ganguli, ICML 2017)."""

import torch
from torch import Tensor, nn

from clnb.data import Batch, Task
from clnb.learners.baselines.finetune import Finetune
from clnb.learners.parts.penalty import QuadraticPenalty, trainable
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.tensor_step import tensor_step
from clnb.settings import Rate, Strength


class SI(Finetune):
    """Hold each weight as firmly as its own movement lowered the loss.

    During training each weight collects a credit ω: its step times the slope of the
    cross-entropy. When the task ends, ω over the squared distance that the weight moved is added
    to its importance Ω. Later tasks add c Σ Ω (θ − θ*)² to their loss. It needs no second look
    at the data.

    Citation: Zenke, Poole and Ganguli, Continual Learning Through Synaptic Intelligence,
    ICML 2017.

    Departures: a task's negative credit counts as zero, since it would reward drift. Ω is capped
    at 1 / (2 × lr × c), past which an SGD step would overshoot θ*.

    Defaults: c was chosen on held-out digits, split and permuted. The CIFAR settings are untuned:
    ξ is the authors', and c is the value in van de Ven's continual-learning library.
    """

    name = "si"
    search_space = {"strength": Around(100)}
    defaults = {"split_digits": {"strength": 1000}, "permuted_mnist": {"strength": 1}}

    strength: Strength = 100
    """c: how firmly weights are held."""
    damping: Rate = 0.1
    """ξ, which bounds the importance of a weight that hardly moved."""

    def build(self) -> None:
        super().build()
        self.penalty, self.credit, self.start = QuadraticPenalty(), nn.Module(), nn.Module()

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        for number, weight in enumerate(trainable(self.net).values()):
            self.credit.register_buffer(str(number), torch.zeros_like(weight))
            self.start.register_buffer(str(number), weight.detach().clone(), persistent=False)

    @tensor_step
    def update(self, batch: Batch) -> Tensor:
        """One step on CE and the penalty (equation 4), credited by CE alone (equation 3)."""
        named = trainable(self.net)
        weights, loss = list(named.values()), self.loss(batch)
        slopes = self.runtime.gradients(loss, weights)
        for weight, slope in zip(weights, slopes, strict=True):
            weight.grad = torch.empty_like(weight).copy_(slope)
        if self.strength and len(self.specs) > 1:
            term = 2 * self.strength * self.penalty(named, 1 / (2 * self.lr * self.strength))
            term.backward()
            loss = loss + term
        with torch.no_grad():
            before = [weight.clone() for weight in weights]
            self.optimizer.step()
            for credit, slope, then, now in zip(
                self.credit.buffers(), slopes, before, weights, strict=True
            ):
                credit.addcmul_(slope, then.sub_(now))
        return loss.detach()

    @torch.no_grad()
    def end_task(self, task: Task) -> None:
        """Equation 5: Ω ← Ω + ω / ((θ − θ*)² + ξ)."""
        weights = trainable(self.net)
        parts = zip(weights, self.credit.buffers(), self.start.buffers(), strict=True)
        gains = {
            name: credit.relu() / ((weights[name] - start).square() + self.damping)
            for name, credit, start in parts
        }
        self.penalty.move(weights, gains)
        self.credit, self.start = nn.Module(), nn.Module()
