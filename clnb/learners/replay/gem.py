"""Gradient Episodic Memory (Lopez-Paz and Ranzato, NeurIPS 2017)."""

from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.parts.projection import (
    earlier_tasks,
    loss_and_gradient,
    memory_gradients,
    project,
    step_along,
)
from clnb.learners.parts.replaying import Replaying
from clnb.settings import Repeats, Strength


class GEM(Replaying):
    """Turn each gradient until it raises no earlier task's loss on its memory.

    The stored samples are constraints, and are never trained on. Each step takes a backward pass
    for every earlier task, so it slows as tasks add up.

    Citation: Lopez-Paz and Ranzato, Gradient Episodic Memory for Continual Learning, NeurIPS 2017.

    Departures: passes over the memory leave batch norm's running statistics alone, unless
    `side_statistics` is set.

    Defaults: Appendix C.5 of CTN's paper. CORe50 and the many-epoch benchmarks are untuned.
    """

    name = "gem"
    needs_boundaries = True
    search_space = {"margin": [0, 0.1, 0.5, 1]}
    defaults = {"split_mini_imagenet": {"lr": 0.05}}

    updates: Repeats = 1
    """Steps on each new batch."""
    margin: Strength = 0.5
    """γ: when a gradient is turned, the least that it takes of each earlier task's gradient."""
    ridge: Strength = 1e-3
    """ε, which keeps the quadratic program well posed."""
    side_statistics: bool = False
    """Whether passes over the memory move batch norm's running statistics, as in CTN's code."""

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.episodic.grow()

    def observe(self, batch: Batch) -> Tensor:
        self.episodic.add(batch)
        for new in self.views(batch, self.updates):
            loss, gradient = loss_and_gradient(self, new)
            step_along(self, self.constrain(gradient))
        return loss

    def constrain(self, gradient: Tensor) -> Tensor:
        """The gradient to step along, given the new batch's."""
        rows = memory_gradients(self, earlier_tasks(self.episodic), self.side_statistics)
        return project(gradient, rows, self.margin, self.ridge)
