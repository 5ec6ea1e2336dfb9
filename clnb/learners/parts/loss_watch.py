"""Stopping a run whose numbers have blown up."""

import torch
from torch import Tensor, nn

from clnb.errors import Diverged

# Reading a loss waits for the device, so losses are read in groups.
STEPS_A_CHECK = 50


class LossWatch:
    """Collects an epoch's losses, and raises `Diverged` at the first that is not finite."""

    def __init__(self, task: int, epoch: int, lr: float) -> None:
        self.place = f"task {task}" + (f", epoch {epoch}" if epoch else "")
        self.remedy = f"Lower lr (now {lr:g}) or the strength of the method's own term."
        self.checked = 0
        self.waiting: list[Tensor] = []

    def add(self, loss: Tensor | float | None) -> None:
        """Note one step's loss."""
        self.waiting.append(torch.as_tensor(0.0 if loss is None else loss).detach().float())
        if len(self.waiting) == STEPS_A_CHECK:
            self._check_losses()

    def finish(self, module: nn.Module) -> None:
        """Check the remaining losses, and the weights that the last step left."""
        self._check_losses()
        trained = [weight for weight in module.parameters() if weight.requires_grad]
        if not nn.utils.get_total_norm(trained, 1).isfinite():
            step = self.checked - 1
            raise Diverged(f"A weight became NaN at {self.place}, step {step}. {self.remedy}")

    def _check_losses(self) -> None:
        all_finite = nn.utils.get_total_norm(self.waiting, 1).isfinite()
        for step, loss in enumerate([] if all_finite else self.waiting, self.checked):
            if not loss.isfinite().all():
                raise Diverged(f"The loss became NaN at {self.place}, step {step}. {self.remedy}")
        self.checked += len(self.waiting)
        self.waiting = []
