"""What DEN and RCL share: one network that gains units, of which only a part trains at a time."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from clnb.data import TaskSpec
from clnb.learners.parts.optimisers import refuse_adamw
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.models.layers import hidden_layers, standardiser
from clnb.models.resizable import Resizable
from clnb.settings import WidthOrZero


class Growing(PerTaskLearner):
    """A `Resizable` LeNet or MLP."""

    revisits = True
    backbones = ("lenet", "mlp")
    backbone = "lenet"
    defaults = {"permuted_mnist": {"backbone": "mlp"}}

    optimiser = "adam"
    lr = 1e-3
    momentum = 0.9
    weight_decay = 0.0
    new_filters: WidthOrZero = 2
    """The most filters that a convolution gains at once."""
    new_units: WidthOrZero = 10
    """The most neurons that a dense layer gains at once."""

    def build(self) -> None:
        refuse_adamw(self)
        p = self.protocol
        layers = hidden_layers(self.backbone, p.shape)
        self.net = Resizable(
            layers, p.shape[0], standardiser(p.mean, p.std), self.runtime.channels_last
        )

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.net.add_task(max(spec.outputs) + 1)
        self.runtime.place(self.train())

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        return self.net(x, task)

    def limits(self) -> list[int]:
        """The most units that each layer gains at once."""
        return [self.new_filters if layer.conv else self.new_units for layer in self.net.layers]

    def train_only(self, masks: Mapping[Tensor, Tensor]) -> None:
        """Start an optimiser that moves the newest head and, of the rest, only what is masked."""
        head = [self.net.heads[-1], self.net.head_biases[-1]]
        trained: dict[Any, None] = dict.fromkeys([*masks, *head])
        self.optimizer = self.make_optimizer(trained)
        # Adam's moments start at zero, so a weight stays put as long as its whole gradient is
        # zero. Weight decay therefore joins the gradient before the mask, not after it.
        for group in self.optimizer.param_groups:
            group["weight_decay"] = 0.0

        @torch.no_grad()
        def confine(*_: Any) -> None:
            for weight, mask in masks.items():
                assert weight.grad is not None
                weight.grad.add_(weight, alpha=self.weight_decay).mul_(mask)

        self.optimizer.register_step_pre_hook(confine)

    def everything(self) -> dict[Tensor, Tensor]:
        """Masks for `train_only` that leave nothing out."""
        return self.net.outside([0] * len(self.net.layers))
