"""Learning without Forgetting (Li and Hoiem, TPAMI 2017)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.baselines.finetune import Finetune
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.ranges import Around
from clnb.models import Frozen, Heads
from clnb.models.heads import MASKED
from clnb.settings import Rate, Strength


class LwF(Finetune):
    """Keep the old heads' answers on the new task's images as they were.

    A frozen copy of the network, made before each task, labels the new images with every old
    head. The loss adds λ KL(copy ‖ current) at temperature τ for each of them. No sample is
    stored. A shared head has a term for each old task too, over that task's own classes.

    Citation: Li and Hoiem, Learning without Forgetting, TPAMI 2017.

    Departures: the new head has no warm-up on its own, which would take a second pass.

    Defaults: τ = 2 is the paper's. Permuted MNIST's settings were searched on further pixel orders,
    scored on training images, and Split CIFAR's on its tuning tasks, at 10% of the data. Other
    benchmarks are untuned.
    """

    name = "lwf"
    needs_boundaries = True
    search_space = {"strength": Around(10)}
    defaults = {
        "permuted_mnist": {"lr": 0.03, "strength": 40, "temperature": 8},
        "split_cifar100": {"strength": 3},
    }

    strength: Strength = 1
    """λ: the weight of the old heads' answers."""
    temperature: Rate = 2
    """τ: how much the old heads' answers are softened."""
    each_task: bool = False
    """Whether old tasks on the same outputs have a term each, so that its weight grows."""

    def grow(self, spec: TaskSpec) -> None:
        if spec.index:
            self.teacher = Frozen(self.net)
        super().grow(spec)

    def loss(self, batch: Batch) -> Tensor:
        if len(self.specs) == 1 or not self.strength:
            return super().loss(batch)
        with self.runtime.autocast():
            features = self.net.backbone(batch.x)
            loss = F.cross_entropy(self.net.heads(features, batch.tasks), batch.y)
            return loss + self.strength * self.distillation(batch.x, features)

    def distillation(self, x: Tensor, features: Tensor) -> Tensor:
        """The sum over the old tasks of KL(teacher ‖ current), given the `features` of `x`."""
        teacher: Any = self.teacher.module
        then = every_head(teacher.heads, teacher.backbone(x))
        _, heads, classes = then.shape
        now = every_head(self.net.heads, features)[:, :heads, :classes]
        then, now = then.flatten(0, 1), now.flatten(0, 1)
        if not self.protocol.shared_head:
            return heads * divergence(then, now, self.temperature)
        # One softmax over all old classes would put nearly all its mass on the latest task.
        outputs = [tuple(sorted(spec.outputs)) for spec in self.specs[:-1]]
        tasks = map(list, outputs if self.each_task else dict.fromkeys(outputs))
        return torch.stack(
            [divergence(then[:, t], now[:, t], self.temperature) for t in tasks]
        ).sum()


def every_head(heads: Heads, features: Tensor) -> Tensor:
    """Each sample's logits on each head: `[samples, heads, classes]`."""
    logits = torch.einsum("bw,hcw->bhc", features, heads.weight).float() + heads.bias
    return logits.masked_fill(heads.spare, MASKED)
