"""CTN with GEM in place of behavioural cloning (Table 8 of its paper)."""

from torch import Tensor

from clnb.data import Batch
from clnb.learners.ctn.ctn import CTN
from clnb.learners.parts.projection import (
    earlier_tasks,
    flat_gradient,
    memory_gradients,
    project,
    step_along,
)
from clnb.learners.parts.tensor_step import tensor_pass
from clnb.settings import Strength


class CTNGEM(CTN):
    """CTN whose inner step is replay under GEM's constraints, with no cloning.

    The gradient of CE(new) + CE(replay) is turned until it raises no earlier task's loss on the
    episodic memory. As in GEM, a batch takes longer with each task.

    Citation: Pham et al., Contextual Transformation Networks for Online Continual Learning, ICLR
    2021, Appendix D.

    Departures: the paper gives no details. The earlier tasks' gradients, which are most of the
    cost, are computed once a batch and serve all its inner steps.

    Defaults: CTN's and GEM's, untuned together.
    """

    name = "ctn_gem"

    strength: Strength = 0
    """λ of the cloning term, which is off."""
    margin: Strength = 0.5
    """γ of `gem`."""
    ridge: Strength = 1e-3
    """ε of `gem`."""

    def observe(self, batch: Batch) -> Tensor:
        self.constraints = memory_gradients(self, earlier_tasks(self.memories.episodic))
        loss = super().observe(batch)
        del self.constraints
        return loss

    def inner_step(self, new: Batch, old: Batch | None) -> Tensor:
        loss, gradient = self.inner_gradient(new, old)
        step_along(self, project(gradient, self.constraints, self.margin, self.ridge))
        return loss

    @tensor_pass
    def inner_gradient(self, new: Batch, old: Batch | None) -> tuple[Tensor, Tensor]:
        """The inner loss, and its gradient before the constraints turn it."""
        loss = self.loss(new, old)
        return loss.detach(), flat_gradient(self, loss)
