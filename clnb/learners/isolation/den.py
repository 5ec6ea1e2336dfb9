"""Dynamically Expandable Networks (Yoon, Yang, Lee and Hwang, ICLR 2018)."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task
from clnb.learners.parts.growing import Growing
from clnb.models import evaluating
from clnb.settings import Share, Strength


class DEN(Growing):
    """Retrain the units that a task needs, add more, and split those that drift.

    The first task trains a sparse network. A later one *selects* the units that a sparse new
    head depends on and retrains those; *expands* each layer if the loss stays high, and deletes
    the new units that group sparsity switches off; then *splits* each unit that drifted, so that
    earlier tasks get the old one back. A task runs on the units that existed when it ended.

    Citation: Yoon, Yang, Lee and Hwang, Lifelong Learning with Dynamically Expandable
    Networks, ICLR 2018.

    Departures: the drift penalty acts during selective retraining, not in a training of its own.
    Of the units that drifted, a layer splits only the furthest few. The new head has its own,
    stronger L1 step, and the group step grows with the root of a unit's number of weights.

    Defaults: the CIFAR settings are untuned. `shrink`, `strength`, the two thresholds and
    `new_units` are the authors' for MNIST, and the rest are ours.
    """

    name = "den"

    weight_decay = 1e-4
    strength: Strength = 0.5
    """λ, the weight of the squared drift from the previous task's weights."""
    shrink: Strength = 1e-5
    """μ, the L1 step towards zero after each update of the first task."""
    head_shrink: Strength = 3e-4
    """The L1 step of the head that selects units."""
    group_shrink: Strength = 1e-4
    """γ, the step towards zero of a new unit's root-mean-square weight."""
    expand_above: Strength = 0.01
    """τ, the training loss above which the layers expand."""
    split_above: Strength = 0.05
    """σ, the drift of a unit's incoming weights above which it splits."""
    stage_share: Share = 0.3
    """The share of the task's epochs that each stage but selective retraining takes."""

    def train_on(self, task: Task) -> None:
        self.grow(task.spec)
        if not task.index:
            sparsify = partial(self.l1_step, self.net.weights, self.shrink)
            return self.train_stage(task, self.everything(), after_step=sparsify)
        before = [weight.detach().clone() for weight in self.net.weights]
        biases = [bias.detach().clone() for bias in self.net.biases]
        brief = replace(task, epochs=max(1, math.ceil(self.stage_share * task.epochs)))
        self.train_stage(task, self.select(brief), anchor=before)
        if self.training_loss(task) > self.expand_above:
            self.expand(brief)
        if self.split(before, biases):
            self.train_stage(brief, self.net.outside(self.net.widths[-2]))

    def select(self, task: Task) -> dict[Tensor, Tensor]:
        """Algorithm 2: fit a sparse head, and follow its non-zero weights down the network."""
        head = self.net.heads[-1]
        head.detach().zero_()
        self.train_stage(task, {}, after_step=partial(self.l1_step, [head], self.head_shrink))
        masks = {}
        units = torch.ones(len(head), dtype=torch.bool, device=head.device)
        for number in reversed(range(len(self.net.layers))):
            reads = self.net.outgoing(number)[units].ne(0).any(2).any(0)
            masks[self.net.outgoing(number)] = units[:, None, None] & reads[:, None]
            masks[self.net.biases[number]] = units = reads
        return masks | {self.net.weights[0]: units[:, None, None]}

    def expand(self, task: Task) -> None:
        """Algorithm 3: train new units under group sparsity, and delete those that reach zero."""
        old = list(self.net.widths[-1])
        self.net.widen(self.limits())
        self.train_stage(task, self.net.outside(old), after_step=partial(self.group_step, old))
        for number, count in enumerate(old):
            alive = self.net.weights[number].flatten(1).ne(0).any(1)
            alive[:count] = True
            self.net.keep(number, alive)

    @torch.no_grad()
    def split(self, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> int:
        """Algorithm 4: restore the units that drifted, and append them as they had become."""
        count = 0
        for number, (old, limit) in enumerate(zip(weights, self.limits(), strict=True)):
            width, inputs, _ = old.shape
            drift = (self.net.weights[number][:width, :inputs] - old).flatten(1).norm(dim=1)
            furthest = drift.topk(min(limit, width))
            units = furthest.indices[furthest.values > self.split_above]
            self.net.append(number, self.net.weights[number][units], self.net.biases[number][units])
            self.net.weights[number][units, :inputs] = old[units]
            self.net.biases[number][units] = biases[number][units]
            count += len(units)
        return count

    def train_stage(
        self,
        task: Task,
        masks: Mapping[Tensor, Tensor],
        anchor: Sequence[Tensor] = (),
        after_step: Callable[[], None] = lambda: None,
    ) -> None:
        """Train the masked weights on CE + (λ/2) ‖θ − anchor‖², with a proximal `after_step`."""

        def observe(batch: Batch) -> Tensor:
            pairs = zip(self.net.weights, anchor, strict=False)
            drift = sum(F.mse_loss(now, then, reduction="sum") for now, then in pairs)
            loss = self.step(self.loss(batch) + self.strength / 2 * drift)
            with torch.no_grad():
                after_step()
            return loss

        self.train_only(masks)
        self.fit(task, observe, trains=self)

    def l1_step(self, weights: Sequence[Tensor], size: float) -> None:
        """w ← sign(w) max(|w| − μ, 0)."""
        for weight in weights:
            weight.copy_(F.softshrink(weight, self.scheduled(size)))

    def group_step(self, old: Sequence[int]) -> None:
        """w ← w max(1 − γ / rms(w), 0) for the incoming weights of each unit beyond `old`."""
        for weight, count in zip(self.net.weights, old, strict=True):
            size = weight[count:].square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-12)
            weight[count:] *= (1 - self.scheduled(self.group_shrink) / size).relu()

    def scheduled(self, size: float) -> float:
        """A proximal step falls with the learning rate, or it would win once the rate is low."""
        return size * self.optimizer.param_groups[0]["lr"] / self.lr

    def training_loss(self, task: Task) -> float:
        """The mean cross-entropy on the task's own samples."""
        with evaluating(self):
            return float(sum(self.loss(batch) * len(batch) for batch in task.plain())) / task.size
