"""Additive Parameter Decomposition (Yoon, Kim, Yang and Hwang, ICLR 2020)."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.models.decomposition import Decomposition, TaskNetwork
from clnb.models.supplied_weights import SuppliedWeights
from clnb.settings import Rate, Strength


class APD(PerTaskLearner):
    """Give each task a mask on shared weights, and a sparse addition to them.

    Task k's weights are θ = S ⊙ sigmoid(v) + A. The loss adds λ₁ Σ ‖A‖₁ over all tasks and
    (λ₂/2) Σ ‖θ − θ*‖² over the earlier ones, so the shared S may move only as far as sparse
    changes to their additions can make up for. Each A is stored as its non-zero values and their
    places. Biases, batch norm and the head belong to each task.

    Citation: Yoon, Kim, Yang and Hwang, Scalable and Order-robust Continual Learning with
    Additive Parameter Decomposition, ICLR 2020.

    Departures: this is the paper's APD(1), without the hierarchical consolidation. The earlier
    tasks' additions are solved for exactly where the authors take gradient steps on the same
    loss. The rate follows the benchmark's schedule.

    Defaults: the CIFAR settings are the authors', and untuned here.
    """

    name = "apd"
    defaults = {"split_digits": {"milestones": (1 / 3, 2 / 3), "decay": 0.3, "threshold": 2e-3}}
    replaces_weights = True

    optimiser = "adam"
    lr = 1e-3
    momentum = 0.9
    weight_decay = 1e-4
    strength: Strength = 100
    """λ₂, the weight of the earlier tasks' drift."""
    sparsity: Rate = 4e-4
    """λ₁, the weight of the additions' L1 norm."""
    threshold: Strength = 4e-4
    """When a task ends, entries of an addition that are no larger than this become zero."""

    def build(self) -> None:
        self.shared, self.targets = nn.ParameterList(), nn.Module()
        self.networks: Any = nn.ModuleList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        if spec.index:
            last = self.networks.requires_grad_(False)[-1]
            backbone, masks = deepcopy(last.backbone), [part.mask for part in last.parts]
            for weight in backbone.parameters():
                weight.requires_grad_(weight.numel() > 0)
        else:
            backbone = self.share_backbone()
            masks = [None] * len(self.shared)
        parts = [Decomposition(*pair) for pair in zip(self.shared, masks, strict=True)]
        head = nn.Linear(backbone.network.width, max(spec.outputs) + 1)
        self.networks.append(TaskNetwork(backbone, parts, head))

    def share_backbone(self) -> Any:
        """Make a backbone, and move its kernels and matrices to S."""
        backbone = self.make_backbone()
        weights = {name: w.detach() for name, w in backbone.named_parameters() if w.ndim > 1}
        self.shared.extend(2 * weight for weight in weights.values())  # masks start at one half
        return SuppliedWeights(backbone, weights, self.runtime.channels_last)

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        return self.networks[task](x, self.shared)

    def begin_task(self, task: Task) -> None:
        """Record θ* for each earlier task."""
        super().begin_task(task)
        targets = [w.detach() for net in self.networks[:-1] for w in net.weights(self.shared)]
        for number, target in enumerate(targets):
            self.targets.register_buffer(str(number), target, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        """Equation 2."""
        size = sum(part.values.abs().sum() for part in self.networks[-1].parts)
        return super().loss(batch) + self.sparsity * size + self.upkeep()

    def upkeep(self) -> Tensor | float:
        """The earlier tasks' λ₁ ‖A‖₁ + (λ₂/2) ‖θ − θ*‖², at the best A for the present S.

        That A is the gap θ* − S ⊙ sigmoid(v) shrunk by λ₁/λ₂, which leaves Huber's loss on it.
        """
        return self.strength * sum(
            F.huber_loss(masked, target, reduction="sum", delta=self.sparsity / self.strength)
            for _, masked, target in self.earlier()
        )

    @torch.no_grad()
    def end_task(self, task: Task) -> None:
        for part, masked, target in self.earlier():
            part.store(F.softshrink(target - masked, self.sparsity / self.strength), self.threshold)
        for part in self.networks[-1].parts:
            part.store(part.values, self.threshold)
        self.targets = nn.Module()

    def earlier(self) -> Iterator[tuple[Decomposition, Tensor, Tensor]]:
        """Each layer of each earlier task that is kept up, its S ⊙ sigmoid(v) and its θ*."""
        targets = self.targets.buffers()
        for network in self.networks[:-1] if self.strength else ():
            for part, shared in zip(network.parts, self.shared, strict=True):
                yield part, part.masked(shared), next(targets)
