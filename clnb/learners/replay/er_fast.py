"""Replay, arranged for the most accuracy a second."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, TaskSpec, to_float
from clnb.data.views import distorted, filled, is_photo
from clnb.learners.parts.plus import measure_statistics
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.parts.trailing import Trailing
from clnb.learners.replay.er import ER
from clnb.settings import Share


class ERFast(ER):
    """One small step a batch, and answers from an average of the weights.

    Most of the saving is the network's: `patch_net` has a first layer that needs no training, and
    learns only on small maps. Every image is cropped anew, so that a small memory is not learned by
    heart. Among all classes, each logit is raised in training by the log of its class's share of a
    step, so that the newest classes are not favoured.

    Citation: this project's own, on Chaudhry et al., arXiv 1902.10486, 2019. The first layer is
    that of Coates and Ng, ICML 2011, and the adjustment that of Menon et al., ICLR 2021.

    Departures: it has no paper.

    Defaults: searched on held-out training images of `split_cifar100` and `online_cifar100`.
    """

    name = "er_fast"
    needs_boundaries = True
    defaults = {"split_cifar100": {"backbone": "patch_net"}, "own": {"average_rate": 0.1}}

    optimiser, lr, updates, replay_batch = "adam", 3e-4, 1, 10
    average_rate: Share = 0.01
    """How far the averaged weights move towards the trained ones after each step."""
    least_area: Share = 0.6
    """The least share of a photo that a crop keeps."""

    shares: Tensor

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"joint_statistics fresh_views": True}

    def build(self) -> None:
        super().build()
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
            x = to_float(both.raw)
            x = distorted(x, self.rng, self.least_area, 0, 0) if is_photo(x) else x
            loss = self.train_step(Batch(x, both.y, both.tasks))
            self.average.follow(self.net, self.average_rate)
        return loss

    @tensor_step
    def train_step(self, batch: Batch) -> Tensor:
        """One step on the new and the replayed samples, as one batch."""
        return self.step(F.cross_entropy(self(batch.x, batch.tasks) + self.shares.log(), batch.y))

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
