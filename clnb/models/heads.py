"""Classifiers that grow with the tasks."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.models.backbone import Backbone

MASKED = -1e9
"""The logit of a class that a task lacks. It is finite, so that 0 × log p stays 0."""
FEW_CLASSES = 16
"""Up to this, each sample gets a copy of its head, at a cost that does not grow with the tasks."""


class Heads(nn.Module):
    """A linear head for each task, or one `shared` head that gains rows.

    All heads sit in one `[heads, classes, width]` tensor, so a batch of mixed tasks takes one
    gather. Where tasks differ in size, the smaller ones' spare logits are `MASKED`.
    """

    spare: Tensor

    def __init__(
        self, width: int, shared: bool = False, linear: Callable[[int, int], nn.Linear] = nn.Linear
    ) -> None:
        super().__init__()
        self.shared, self.linear = shared, linear
        self.sizes: list[int] = []
        self.weight = nn.Parameter(torch.empty(0, 0, width))
        self.bias = nn.Parameter(torch.empty(0, 0))
        self.register_buffer("spare", torch.empty(0, 0, dtype=torch.bool), persistent=False)

    @torch.no_grad()
    def grow(self, classes: int) -> None:
        """Add a head of `classes` logits, or widen the shared head to that many."""
        heads, before, width = self.weight.shape
        if self.shared and classes <= before:
            return
        self.sizes = [classes] if self.shared else [*self.sizes, classes]
        wider, more = max(self.sizes) - before, len(self.sizes) - heads
        weight = F.pad(self.weight, (0, 0, 0, wider, 0, more))
        bias = F.pad(self.bias, (0, wider, 0, more))
        first = before if self.shared else 0
        new = self.linear(width, classes - first)
        weight[-1, first:classes], bias[-1, first:classes] = new.weight, new.bias
        vars(self.weight)["outgrown"] = True  # so that an optimiser which still holds it can tell
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(bias)
        spare = torch.arange(max(self.sizes)) >= torch.tensor(self.sizes)[:, None]
        self.spare = spare.to(weight.device)
        self.uneven = min(self.sizes) < max(self.sizes)

    def forward(self, features: Tensor, tasks: Tensor | None) -> Tensor:
        if self.shared:
            return F.linear(features, self.weight.flatten(0, 1), self.bias.flatten())
        assert tasks is not None, "a head a task needs each sample's task"
        heads, classes, _ = self.weight.shape
        # Unlike indexing, an embedding's gradient sums in a fixed order, which exact resume needs.
        if classes <= FEW_CLASSES:
            weight = F.embedding(tasks, self.weight.flatten(1)).view(-1, *self.weight.shape[1:])
            logits = (weight * features[:, None]).sum(2)
        else:
            every = F.linear(features, self.weight.flatten(0, 1)).view(-1, classes)
            rows = torch.arange(len(tasks), device=tasks.device)
            logits = F.embedding(tasks + heads * rows, every)
        logits = logits + F.embedding(tasks, self.bias)
        return logits.masked_fill(self.spare[tasks], MASKED) if self.uneven else logits


class Network(nn.Module):
    """A backbone with its heads."""

    def __init__(self, backbone: Backbone, shared_head: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.heads = Heads(backbone.width, shared_head, backbone.linear)

    def grow(self, classes: int) -> None:
        """Make room for a task whose logits number `classes`."""
        self.heads.grow(classes)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.heads(self.backbone(x), tasks)
