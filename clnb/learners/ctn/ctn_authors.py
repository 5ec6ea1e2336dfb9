"""CTN with the quirks of its authors' code, each behind a switch."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.errors import InputError
from clnb.learners.ctn.ctn import CTN


class CTNAuthors(CTN):
    """CTN as its released code runs, to measure each of our departures from it.

    With the three switches off and `semantic_batch=64`, it is `ctn`.

    Citation: Pham et al., ICLR 2021, and `phquang/Contextual-Transformation-Network` at commit
    72688ef. `replay_current=true` gives its earlier commit 6da5911.

    Departures: every test image is scored. That code skips each task's last one and counts it as
    wrong, which lowers its figures by at most 0.2 on Split CIFAR. It fills a new task's memories
    with copies of their first sample, where ours start empty. Its stale pass goes back through the
    updated weights. Ours has the head's old weights, and all the old ones below float32.

    Defaults: CTN's, with the whole semantic memory in each outer step.
    """

    name = "ctn_authors"

    semantic_batch = 10_000
    leak: bool = True
    """Whether the last semantic sample joins the next batch, and with it the episodic memory."""
    stale_forward: bool = True
    """Whether the inner steps between two outer steps share one forward pass on the new batch."""
    side_statistics: bool = True
    """Whether the outer step and the soft labels move batch norm's running statistics."""
    replay_current: bool = False
    """Whether replay also draws on the current task, whose samples have no soft labels yet."""

    def build(self) -> None:
        if self.settings.get("fixed_memory"):
            raise InputError("The authors' code has a ring for each task: use fixed_memory=false.")
        super().build()

    def observe(self, batch: Batch) -> Tensor:
        new, loss = self.route(batch), batch.x.new_zeros(())
        for done in range(0, self.updates, self.inner_steps):
            if len(new):
                loss = self.inner_run(new, min(self.inner_steps, self.updates - done))
            if held := self.memories.semantic.sample(self.semantic_batch):
                self.outer_step(held)
        return loss

    def route(self, batch: Batch) -> Batch:
        """Divide a batch between the memories, and return what the base trains on."""
        semantic = self.memories.semantic
        if not (self.leak and semantic.seen):
            return self.memories.add(batch)
        last = semantic.read(np.array([semantic.starts[-1] + (semantic.seen - 1) % semantic.slots]))
        return self.memories.add(Batch.join(batch, last))

    def inner_run(self, new: Batch, steps: int) -> Tensor:
        """The inner steps between two outer steps."""
        if not self.stale_forward:
            return [self.inner_step(new, self.replayed()) for _ in range(steps)][-1]
        # With hooks on its saved tensors, autograd lets a graph outlive a change of its weights.
        with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
            on_new = self.loss(new, None)
        for _ in range(steps):
            loss = on_new
            if old := self.replayed():
                logits = self(old.x, old.tasks)
                loss = loss + F.cross_entropy(logits, old.y)
                loss = loss + self.strength * self.cloning_loss(logits, old.soft)
            self.runtime.backward(loss, self.optimizer, again=True)
            self.optimizer.step()
        return loss.detach()

    def replayed(self) -> Batch | None:
        """A replay batch. The first task has none."""
        episodic = self.memories.episodic
        if self.replay_current and episodic.starts[-1]:
            return episodic.sample(self.replay_batch)
        return episodic.sample_earlier(self.replay_batch)

    def side_pass(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.side_statistics else super().side_pass()
