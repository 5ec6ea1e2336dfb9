"""DualNet (Pham, Liu and Hoi, NeurIPS 2021), the successor of CTN."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task
from clnb.data.views import distorted
from clnb.learners.parts.optimisers import sgd
from clnb.learners.parts.reptile import reptile
from clnb.learners.replay.er_distill import ERDistill
from clnb.models.backbones import RESNETS
from clnb.models.norm import BatchNorm1d, BatchNorm2d
from clnb.models.resnet import Block, conv3x3
from clnb.mps import off_mps
from clnb.settings import Count, Rate, Share, Size

REDUNDANCY = 0.002  # Barlow Twins' weight on correlations between different features


class DualNet(ERDistill):
    """A slow network learns without labels, and a fast one scales its maps.

    CTN's controller reads a task's embedding. DualNet's fast network reads the image, so it needs
    no task: each of its layers multiplies the maps of one stage of the slow ResNet. Before each
    batch, the slow network alone learns to give two views of a stored image the same features
    (Barlow Twins). Then both train on the batch, with replay and cloning.

    Citation: Pham, Liu and Hoi, DualNet: Continual Learning, Fast and Slow, NeurIPS 2021.

    Departures: the fast layers pool before they convolve, to fit any image size. Distorted views
    keep their hue and are not blurred. The slow steps also draw on the current task's slots, and
    batch norm's statistics keep their whole move. The authors make such steps in rounds of two,
    on the full-width ResNet-18.

    Defaults: the authors' for miniImageNet. On a tenth of Split CIFAR, `lr=0.01` did better on the
    tuning tasks.
    """

    name = "dualnet"
    backbones = tuple(RESNETS)
    defaults = {"online": {"lr": 0.03, "updates": 2, "replay_batch": 10, "strength": 10}}

    temperature = 2
    slow_updates: Size = 3
    """Steps without labels before each batch."""
    slow_batch: Count = 32
    """Stored images in each of those steps."""
    slow_lr: Rate = 3e-4
    """Their learning rate."""
    meta_lr: Share = 0.05
    """The share of their move that is kept."""

    def build(self) -> None:
        super().build()
        widths, _ = RESNETS[str(self.backbone)]
        self.fast = nn.ModuleList(
            nn.Sequential(conv3x3(inputs, outputs), BatchNorm2d(outputs), nn.ReLU())
            for inputs, outputs in pairwise([self.protocol.shape[0], *widths])
        )
        width = widths[-1]
        self.projector = nn.Sequential(
            nn.Linear(width, width), BatchNorm1d(width), nn.ReLU(), nn.Linear(width, 128)
        )

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        slow = [*self.net.backbone.parameters(), *self.projector.parameters()]
        self.slow_optimizer = sgd([{"params": slow}], self.slow_lr, 0)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        slow: Any = self.net.backbone
        h = fast = slow.normalise(x)
        layers, blocks, per_stage = iter(self.fast), 0, RESNETS[str(self.backbone)][1]
        for layer in slow.stages[0]:
            h = layer(h)
            if isinstance(layer, Block) and (blocks := blocks + 1) % per_stage == 0:
                pooled = off_mps(F.adaptive_avg_pool2d, fast, output_size=h.shape[2:])
                fast = next(layers)(pooled) * h.relu()
        return self.net.heads(fast.mean((2, 3)), tasks)

    def observe(self, batch: Batch) -> Tensor:
        with reptile(self, self.meta_lr):
            for _ in range(self.slow_updates):
                self.slow_step((self.episodic.sample(self.slow_batch) or batch).x)
        return super().observe(batch)

    def slow_step(self, x: Tensor) -> None:
        """One step of the slow network on two views of each image."""
        if len(x) < 2:  # one image has no correlations
            return
        with self.runtime.autocast():
            views = [self.projector(self.net.backbone(distorted(x, self.rng))) for _ in range(2)]
        self.runtime.backward(barlow_twins(*(view.float() for view in views)), self.slow_optimizer)
        self.slow_optimizer.step()


def barlow_twins(first: Tensor, second: Tensor) -> Tensor:
    """How far the two views' cross-correlation is from the identity."""
    a, b = (F.batch_norm(z, None, None, training=True) for z in (first, second))
    identity = torch.eye(a.shape[1], device=a.device)
    errors = (a.T @ b / len(a) - identity).square()
    return (errors * (identity + REDUNDANCY * (1 - identity))).sum()
