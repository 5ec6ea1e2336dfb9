"""An idea that the chapter on `ccll_infer` tries, and that the method does without."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, TaskSpec
from clnb.learners.ccll.ccll_infer import CCLLInfer
from clnb.models.heads import MASKED

TEMPERATURE = 0.1


class Contrastive(CCLLInfer):
    """Also pull together the images of one class and turn."""

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        width = self.net.network.width
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        """An image with no other of its kind in the batch adds nothing."""
        z = F.normalize(self.projector(features))
        itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
        log_p = (z @ z.T / TEMPERATURE).masked_fill(itself, MASKED).log_softmax(1)
        positives = (batch.y[:, None] == batch.y) & ~itself
        pull = -((log_p * positives).sum(1) / positives.sum(1).clamp_min(1)).mean()
        return super().loss(features, batch) + pull
