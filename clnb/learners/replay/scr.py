"""Supervised Contrastive Replay (Mai, Li, Kim and Sanner, CVPR Workshops 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, to_float
from clnb.data.views import distorted
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.replay.er import ER
from clnb.memories import Reservoir
from clnb.models import evaluating
from clnb.models.heads import MASKED
from clnb.settings import Rate, Width


class SCR(ER):
    """Pull each class's features together, and answer by the nearest class mean.

    There is no trained classifier to favour the newest classes. The new batch, a large replayed
    one and a distorted copy of both go into a contrastive loss. An answer compares an image with
    the mean features of each class in the memory, so a class with no slot is never the answer.

    Citation: Mai et al., Supervised Contrastive Replay: Revisiting the Nearest Class Mean
    Classifier in Online Class-Incremental Continual Learning, CVPR Workshops 2021.

    Departures: a distorted copy keeps its hue, and a grey image is only cropped.

    Defaults: the authors'. The many-epoch benchmarks are untuned.
    """

    name = "scr"
    search_space = {"temperature": Around(3)}
    defaults = {"online": {"lr": 0.1, "updates": 1}, "epochs": {"replay_batch": 100}}

    replay_batch = 100
    temperature: Rate = 0.07
    """τ: the lower, the more the nearest samples count."""
    embedding: Width = 128
    """The width of the projection in which samples are compared."""

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)
        width = self.net.backbone.width
        self.projector = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, self.embedding)
        )

    def observe(self, batch: Batch) -> Tensor:
        for new in self.views(batch, self.updates):
            both = Batch.join(new, *filter(None, [self.episodic.sample(self.replay_batch)]))
            loss = self.contrast(Batch.join(both, both.replace(x=self.other_view(both))))
        self.episodic.add(batch)
        return loss

    def other_view(self, batch: Batch) -> Tensor:
        """A distorted copy of each image."""
        return distorted(to_float(batch.raw), self.rng)

    @tensor_step
    def contrast(self, batch: Batch) -> Tensor:
        """One step on the supervised contrastive loss."""
        with self.runtime.autocast():
            z = F.normalize(self.projector(self.net.backbone(batch.x)).float())
        return self.step(contrastive_loss(z, self.same_class(batch), self.temperature))

    def prepare_to_answer(self) -> None:
        """Write each class's mean into the head, which no gradient reaches."""
        heads = self.net.heads
        sums = torch.zeros_like(heads.weight).flatten(0, 1)
        with evaluating(self):
            for old in self.episodic.in_parts():
                places = old.y + (0 if heads.shared else old.tasks * heads.weight.shape[1])
                with self.runtime.autocast():
                    features = self.unit(self.net.backbone(old.x).float())
                sums += F.one_hot(places, len(sums)).T.float() @ features
            heads.weight.copy_(self.unit(sums).view_as(heads.weight))
            heads.bias.copy_(torch.where(heads.weight.any(2), 0, -2))  # below any cosine

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.net.heads(self.unit(self.net.backbone(x).float()), tasks)

    def unit(self, features: Tensor) -> Tensor:
        """Features of length 1."""
        return F.normalize(features)

    def same_class(self, batch: Batch) -> Tensor:
        """For each pair of samples, whether they are of one class."""
        same = batch.y[:, None] == batch.y
        return same if self.protocol.shared_head else same & (batch.tasks[:, None] == batch.tasks)


def contrastive_loss(z: Tensor, same: Tensor, temperature: float) -> Tensor:
    """Each sample's mean log loss at picking another of its class from all the others.

    A sample with no other of its class adds nothing.
    """
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    log_p = (z @ z.T / temperature).masked_fill(itself, MASKED).log_softmax(1)
    positives = same & ~itself
    return -((log_p * positives).sum(1) / positives.sum(1).clamp_min(1)).mean()
