"""Ideas for `ccll_infer` that its chapter tries, and that the method itself does without."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec, to_float
from clnb.data.views import distorted
from clnb.learners.ccll.ccll_infer import CCLLInfer
from clnb.models import evaluating
from clnb.models.heads import MASKED


class Contrastive(CCLLInfer):
    """Also pull together the images of one class and turn."""

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        width = self.net.network.width
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        return super().loss(features, batch) + self.pull(features, batch.y, 0.1)

    def pull(self, features: Tensor, groups: Tensor, temperature: float) -> Tensor:
        """The contrastive loss among the images that have another of their group."""
        z = F.normalize(self.projector(features))
        itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
        log_p = (z @ z.T / temperature).masked_fill(itself, MASKED).log_softmax(1)
        positives = (groups[:, None] == groups) & ~itself
        return -((log_p * positives).sum(1) / positives.sum(1).clamp_min(1)).mean()


class SelfTaught(Contrastive):
    """The base sees half of each batch twice, and also learns to tell each image from the rest."""

    def observe(self, batch: Batch) -> Tensor:
        if len(self.specs) > 1:
            return super().observe(batch)
        twice = batch[torch.arange(len(batch), device=batch.y.device) // 2]
        return self.update(twice.replace(x=distorted(to_float(twice.raw), self.rng)))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        loss = CCLLInfer.loss(self, features, batch)
        images = torch.arange(len(batch), device=features.device) // 2
        return loss if len(self.specs) > 1 else loss + self.pull(features, images, 0.2)


class Strangers(CCLLInfer):
    """A new head learns to be unsure of draws from the earlier classes' Gaussians."""

    means: Tensor
    spreads: Tensor

    def build(self) -> None:
        super().build()
        for name in ("means", "spreads"):
            self.register_buffer(name, torch.zeros(0, self.net.network.width))

    def grow(self, spec: TaskSpec) -> None:
        self.old = len(self.means)
        super().grow(spec)
        more = (0, 0, 0, len(spec.outputs))
        self.means, self.spreads = F.pad(self.means, more), F.pad(self.spreads, more)

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        loss = super().loss(features, batch)
        if not self.old:
            return loss
        drawn = (self.means + self.spreads * torch.randn_like(self.means))[: self.old].relu()
        return loss - 0.5 * self.heads[-1](drawn).log_softmax(1).mean()

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        with evaluating(self), self.runtime.autocast():
            h = torch.cat([self.net(batch.x) for batch in task.plain()]).float()
        y = torch.cat([self.places[batch.y] for batch in task.plain()])
        for place in range(len(task.labels)):
            row = self.old + place
            self.spreads[row], self.means[row] = torch.std_mean(h[y == place], 0)


class Complementary(CCLLInfer):
    """A second head reads the previous network, so that the new one learns what that one lacks."""

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.helper = nn.Linear(self.net.network.width, self.turns * len(spec.outputs))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        loss = super().loss(features, batch)
        if len(self.specs) == 1:
            return loss
        with torch.no_grad(), self.runtime.autocast():
            before = self.net(batch.x, len(self.specs) - 2)
        together = self.heads[-1](features) + self.helper(before.float())
        return (loss + F.cross_entropy(together, batch.y)) / 2
