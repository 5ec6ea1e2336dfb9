"""Replay, arranged for the most accuracy a second."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec, to_float
from clnb.data.views import distorted, filled, is_photo
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.plus import measure_statistics
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.parts.trailing import Trailing
from clnb.learners.replay.er import ER
from clnb.settings import Share, Strength

TEMPERATURE = 4


class ERFast(ER):
    """One small step a batch, and answers from an average of the weights.

    Most of the gain is the network's: `patch_net` has a first layer that needs no training, learns
    only on small maps, and keeps each feature's place. Among all classes, two things keep the
    newest ones from being favoured: training adds the log of each class's share of a step to its
    logit, and the average teaches the network, as in `mkd`.

    Citation: this project's own, on Chaudhry et al., arXiv 1902.10486, 2019. The first layer is
    that of Coates and Ng, ICML 2011, and the adjustment that of Menon et al., ICLR 2021.

    Departures: it has no paper.

    Defaults: about 50 trials on `split_cifar100` and 24 on `online_cifar100` in 10 tasks, one seed
    each, scored on a tenth of the training images that was held out. The trials kept one Adam for
    the whole stream. Here it starts anew for each task, which favours the newest classes, so the
    online defaults may not be the best. Elsewhere it is untuned, and has the benchmark's network.
    """

    name = "er_fast"
    needs_boundaries = True
    defaults = {
        "own": {"average_rate": 0.1},
        "split_cifar100": {"backbone": "patch_net", "replay_batch": 5, "average_rate": 0.003}
        | {"optimiser": "sgd", "lr": 0.02, "momentum": 0},
        "online_cifar100": {"backbone": "patch_net_wide", "replay_batch": 64}
        | {"average_rate": 0.002, "strength": 2, "least_area": 0.7, "jitter": 0.3},
    }

    optimiser, updates, replay_batch = "adam", 1, 10
    average_rate: Share = 0.01
    """How far the averaged weights move towards the trained ones after each step."""
    strength: Strength = 0
    """The weight of the averaged network's answers in the loss."""
    least_area: Share = 1
    """The least share of a photo that a crop keeps. Half of all photos are mirrored."""
    jitter: Share = 0
    """How far a photo's brightness, contrast and colour change. A third of this share turn grey."""

    shares: Tensor

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"joint_statistics fresh_views": True}

    def build(self) -> None:
        super().build()
        self.net.heads.linear = zero_linear
        self.average = Trailing(self.net)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.average.grow(self.net)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        shares = torch.ones_like(self.net.heads.bias[0])
        if self.protocol.scenario == "class":
            shares *= self.replay_batch / len(shares)
            shares[task.spec.outputs] += task.batch_size / len(task.spec.outputs)
        self.register_buffer("shares", shares, persistent=False)

    def observe(self, batch: Batch) -> Tensor:
        self.episodic.add(batch)
        for _ in range(self.updates):
            both = filled(batch, self.episodic.sample(self.replay_batch), self.replay_batch)
            if is_photo(x := to_float(both.raw)):
                x = distorted(x, self.rng, self.least_area, self.jitter, grey=self.jitter / 3)
            loss = self.train_step(Batch(x, both.y, both.tasks))
            self.average.follow(self.net, self.average_rate)
        return loss

    @tensor_step
    def train_step(self, batch: Batch) -> Tensor:
        """One step on the new and the replayed samples, as one batch."""
        logits = self(batch.x, batch.tasks)
        loss = F.cross_entropy(logits + self.shares.log(), batch.y)
        if self.strength:
            with torch.no_grad(), self.runtime.autocast():
                taught = self.average(batch.x, batch.tasks).float()
            loss = loss + self.strength * TEMPERATURE**2 * divergence(taught, logits, TEMPERATURE)
        return self.step(loss)

    def prepare_to_answer(self) -> None:
        """The averaged weights need batch statistics of their own, if a memory can give them."""
        for own, trained in zip(self.average.buffers(), self.net.buffers(), strict=True):
            own.copy_(trained)
        with self.runtime.autocast():
            measure_statistics(self.average, [self.episodic])

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        if self.training:
            return self.net(x, tasks)
        views = (x, x.flip(3)) if is_photo(x) else (x,)
        return torch.stack([self.average(view, tasks) for view in views]).mean(0)


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A new head that starts at zero sends no noise back into the shared layers."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    return layer
