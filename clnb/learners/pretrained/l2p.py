"""Learning to Prompt (Wang et al., CVPR 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch
from clnb.errors import InputError
from clnb.learners.base import Learner
from clnb.learners.parts.ranges import Around
from clnb.models import evaluating
from clnb.models.heads import MASKED
from clnb.settings import Count, Strength

SUPERVISED = "vit_small_patch16_224.augreg_in21k_ft_in1k"


class L2P(Learner):
    """Steer a frozen transformer with a few learned tokens from a pool.

    An image's frozen features pick the prompts whose keys they are nearest. Those go through the
    transformer before the image's own tokens, and the head reads what becomes of them. Only the
    prompts, their keys and the head train, and only on the current task's logits.

    Citation: Wang et al., Learning to Prompt for Continual Learning, CVPR 2022.

    Departures: each image picks its own prompts. The authors' code lets a whole batch vote, also at
    test time, when a batch holds one task and so gives that task away. Prompts get no position
    embedding, and the gradient is not clipped. With `open_blocks` they enter at the first open
    block.

    Defaults: the authors', for their batch of 16, on a ViT-S/16 that was pretrained with labels as
    their ViT-B/16 was. Their prompts spoil DINOv2's features, so `gentle` was chosen for other
    networks, on held-out CIFAR-100 images.
    """

    name = "l2p"
    scenarios = ("class",)
    needs_boundaries = True
    search_space = {"strength": Around(5)}

    optimiser, lr, momentum, weight_decay = "adam", 0.001875, 0.9, 0.0
    backbone, frozen = SUPERVISED, True
    pool: Count = 10
    """The prompts to pick from."""
    picks: Count = 5
    """How many of them an image picks."""
    prompt_length: Count = 5
    """The tokens in a prompt."""
    strength: Strength = 0.1
    """λ: how hard the picked keys are pulled towards the image's features."""
    gentle: bool | None = None
    """Whether prompts start as grey patches and the head reads the class token. The authors' start
    near 0 and are read themselves. `None` is their way only on an `in21k` network."""

    def build(self) -> None:
        super().build()
        backbone = self.net.backbone
        if len(getattr(backbone, "shapes", [()])[0]) != 2:
            raise InputError(f"L2P needs a pretrained transformer, such as backbone={SUPERVISED}.")
        if self.picks > self.pool:
            raise InputError(f"Bad setting picks={self.picks}: the pool has {self.pool}.")
        if self.gentle is None:
            self.gentle = "in21k" not in str(self.backbone)
        tokens = torch.empty(self.pool, self.prompt_length, backbone.widths[0]).uniform_(0, 0.01)
        if self.gentle:
            with evaluating(backbone):
                tokens += backbone.start(torch.full((1, *self.protocol.shape), 0.5))[0, 1:].mean(0)
        self.prompts = nn.Parameter(tokens.flatten(1))
        self.keys = nn.Parameter(torch.empty(self.pool, backbone.width).uniform_(0, 0.01))

    def prompted(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and how near each image is to the keys that it picked."""
        backbone = self.net.backbone
        with torch.no_grad():
            query = F.normalize(backbone(x).float())
        nearness, picked = (query @ F.normalize(self.keys).T).topk(self.picks)
        tokens = backbone.start(x)
        prompts = F.embedding(picked, self.prompts).view(len(x), -1, tokens.shape[2])
        h = torch.cat([prompts.to(tokens), tokens], 1)
        *blocks, pooling = list(backbone.stages)[1:]
        for block in blocks:
            h = block(h)
        count = prompts.shape[1]
        read = h[:, count : count + 1] if self.gentle else h[:, :count]
        each = pooling(read.flatten(0, 1)[:, None])  # each as if it were the class token
        return self.net.heads(each.view(*read.shape[:2], -1).mean(1), None), nearness

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.prompted(x)[0]

    def observe(self, batch: Batch) -> Tensor:
        with self.runtime.autocast():
            logits, nearness = (part.float() for part in self.prompted(batch.x))
        mask = torch.full_like(logits[0], MASKED)
        mask[self.specs[-1].outputs] = 0
        loss = F.cross_entropy(logits + mask, batch.y)
        return self.step(loss - self.strength * nearness.sum(1).mean())
