"""GDumb (Prabhu, Torr and Dokania, ECCV 2020)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.errors import Diverged
from clnb.learners.parts.between_steps import uncounted
from clnb.learners.parts.replaying import Replaying
from clnb.memories import Reservoir
from clnb.metrics import FlopCounter
from clnb.models import Network
from clnb.settings import Count, Repeats


class GDumb(Replaying):
    """Only fill a memory, and train a new network on it when asked.

    It learns nothing from the stream, so it is a check on the others: a method that does not beat
    it gains nothing from continual training. Its FLOPs are those of its last network.

    Citation: Prabhu, Torr and Dokania, GDumb: A Simple Approach that Questions Our Progress in
    Continual Learning, ECCV 2020.

    Departures: the rate falls along one cosine, with no restarts. There is no CutMix, and no batch
    norm unless the backbone has it. The last epoch answers, where the authors' code reports its
    best one on the test set. The memory is theirs with `fixed_memory=true write_rule=balanced`.

    Defaults: the authors' optimiser and batch, with a quarter of their passes.
    """

    name = "gdumb"

    lr, momentum, weight_decay = 0.02, 0.9, 1e-6
    passes: Repeats = 32
    """Passes over the memory that train each new network."""
    replay_batch: Count = 16
    """Stored samples in a step."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {
            "schedule milestones decay joint_statistics fresh_views": True
        }

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.episodic.grow()

    def observe(self, batch: Batch) -> Tensor:
        self.episodic.add(batch)
        return torch.zeros((), device=batch.y.device)

    @uncounted()
    def prepare_to_answer(self) -> None:
        """Train a network from scratch on the memory alone."""
        self.reseed("from scratch")
        net = Network(self.make_backbone(), self.protocol.shared_head)
        for classes in self.net.heads.sizes:
            net.grow(classes)
        self.runtime.place(net)
        optimizer = self.make_optimizer(net.parameters())
        size = len(self.episodic)
        batches = [
            rows
            for _ in range(self.passes if size else 0)
            for rows in np.array_split(self.rng.permutation(size), -(-size // self.replay_batch))
        ]

        def step_on(rows: np.ndarray) -> None:
            old = self.episodic.read(rows, augment=True)
            with self.runtime.autocast():
                loss = F.cross_entropy(net(old.x, old.tasks).float(), old.y)
            self.runtime.backward(loss, optimizer)
            optimizer.step()

        with FlopCounter() as counter:
            for rows in batches[:1]:
                step_on(rows)
        for done, rows in enumerate(batches[1:], 1):
            for group in optimizer.param_groups:
                group["lr"] = self.lr * (1 + math.cos(math.pi * done / len(batches))) / 2
            step_on(rows)
        if not net.heads.weight.isfinite().all():
            raise Diverged(f"Training on the memory diverged at lr={self.lr}. Lower lr.")
        self.train_flops = counter.flops * len(batches)
        self.net.load_state_dict(net.state_dict())
