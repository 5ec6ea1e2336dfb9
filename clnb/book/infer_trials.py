"""An idea that the chapter on `ccll_infer` tries, and that the method does without."""

import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, TaskSpec
from clnb.learners.ccll.ccll_infer import CCLLInfer
from clnb.learners.replay.scr import contrastive_loss

TEMPERATURE = 0.1


class Contrastive(CCLLInfer):
    """Also pull together the images of one class and turn."""

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        width = self.net.network.width
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        z, same = F.normalize(self.projector(features)), batch.y[:, None] == batch.y
        return super().loss(features, batch) + contrastive_loss(z, same, TEMPERATURE)
