"""CTN's two memories, which share one budget and no sample."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from torch import nn

from clnb.data import Augmentation, Batch
from clnb.memories.ring import Ring

Routing = Literal["one", "random"]


class DualMemory(nn.Module):
    """An `episodic` ring for the base network, and a `semantic` ring of samples it never trains on.

    The semantic ring has `share` of the slots. It takes `one` sample of each batch, as in the
    paper's Algorithm 1, or each sample at `random` with probability `share`, as in its section 4.1.
    `make` builds another kind of memory from its slots, in place of each ring.
    """

    def __init__(
        self,
        slots: int,
        share: float,
        rng: np.random.Generator,
        augmentation: Augmentation | None = None,
        routing: Routing = "one",
        make: Callable[[int], Any] | None = None,
    ) -> None:
        super().__init__()
        semantic = max(1, round(slots * share)) if slots and share else 0
        self.share, self.rng, self.routing = share, rng, routing
        make = make or partial(Ring, rng=rng, augmentation=augmentation)
        self.episodic: Ring = make(slots - semantic)
        self.semantic: Ring = make(semantic)

    def grow(self) -> None:
        """Add slots for a new task."""
        self.episodic.grow()
        self.semantic.grow()

    def add(self, batch: Batch) -> Batch:
        """Divide a batch between the memories, and return the part that the base may train on."""
        if not self.semantic.slots:
            held = 0
        elif self.routing == "one" and len(batch) > 1:
            held = 1
        else:
            held = int(self.rng.binomial(len(batch), self.share))
        rest = batch[held:]  # the stream is shuffled, so its first samples are a random draw
        self.semantic.add(batch[:held])
        self.episodic.add(rest)
        return rest
