"""Storing a network's answers beside the samples in a memory, and training to keep them."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.base import Learner
from clnb.learners.parts.losses import cloning
from clnb.memories import Memory, Ring
from clnb.models import evaluating, untracked_statistics


@torch.no_grad()
def label_task(learner: Learner, ring: Ring, task: int, temperature: float) -> None:
    """Give one task's samples a `soft` field as CTN does, with their own batch statistics."""
    if len(rows := ring.rows(task)):
        stored = ring.read(rows)
        with untracked_statistics(learner):
            logits = learner(stored.x, stored.tasks)
        ring.annotate(rows, soft=(logits / temperature).softmax(1))


def label_all(learner: Learner, memory: Memory, temperature: float) -> Tensor:
    """Give every sample a `soft` field as a frozen copy would, and return their logits."""
    with evaluating(learner):
        logits = torch.cat([learner(part.x, part.tasks) for part in memory.in_parts()])
    memory.annotate(np.arange(len(memory)), soft=(logits / temperature).softmax(1))
    return logits


def distillation(logits: Tensor, soft: Tensor, temperature: float) -> Tensor:
    """KL(stored ‖ current), a sum over the classes where `cloning` takes their mean."""
    return soft.shape[1] * cloning(logits, soft, temperature)


def cloned_replay(
    learner: Learner, new: Batch, old: Batch | None, strength: float, temperature: float
) -> Tensor:
    """CE(new) + CE(old) + λ × cloning(old): the loss of CTN's inner step."""
    if old is None:
        return F.cross_entropy(learner(new.x, new.tasks), new.y)
    logits, replayed = learner.together(new, old)
    loss = F.cross_entropy(logits, new.y) + F.cross_entropy(replayed, old.y)
    return loss + strength * cloning(replayed, old.soft, temperature) if strength else loss
