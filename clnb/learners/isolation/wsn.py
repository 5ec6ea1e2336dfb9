"""Winning SubNetworks (Kang et al., ICML 2022)."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.optimisers import refuse_adamw
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.learners.parts.tensor_step import tensor_step
from clnb.models.supplied_weights import SuppliedWeights
from clnb.settings import Share


class WSN(PerTaskLearner):
    """Each task learns which weights of one shared network to use.

    Every weight has a score, and a task uses the best-scored `share` of each layer. A weight that
    an earlier task uses may be chosen again, but no longer changes, so nothing is forgotten. A task
    adds one bit a weight, its head, and its own biases and batch norms.

    Citation: Kang et al., Forget-free Continual Learning with Winning Subnetworks, ICML 2022.

    Departures: the authors' networks have no biases, and normalise each test batch by its own
    statistics. Here each task has its own of both, so an answer does not depend on its batch. The
    masks are not Huffman-coded.

    Defaults: the authors' optimiser and share. Short runs do better with `schedule=one_cycle`.
    """

    name = "wsn"
    replaces_weights = True
    search_space = {"share": [0.1, 0.3, 0.5, 0.7]}

    optimiser, lr, momentum, weight_decay = "adam", 1e-3, 0.9, 0.0
    share: Annotated[Share, Field(gt=0)] = 0.5
    """c: the share of each layer's weights that a task uses."""

    def build(self) -> None:
        refuse_adamw(self)
        backbone = self.make_backbone()
        kernels = {name: w for name, w in backbone.named_parameters() if w.ndim > 1}
        self.width = backbone.width
        self.kernels = nn.ParameterList(w.detach().clone() for w in kernels.values())
        self.ratings = nn.ParameterList(
            nn.init.kaiming_uniform_(torch.empty_like(w), 5**0.5) for w in kernels.values()
        )
        self.nets = nn.ModuleList([SuppliedWeights(backbone, kernels, self.runtime.channels_last)])
        self.heads = nn.ModuleList()
        self.masks, self.used = nn.Module(), nn.Module()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        if spec.index:
            self.nets.append(deepcopy(self.nets[-1]))
            self.nets[-2].requires_grad_(False)
        self.heads.requires_grad_(False).append(nn.Linear(self.width, max(spec.outputs) + 1))

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        earlier = [self.stored_masks(number) for number in range(task.index)]
        for layer, kernel in enumerate(self.kernels):
            used = torch.zeros_like(kernel, dtype=torch.bool)
            for masks in earlier:
                used |= masks[layer]
            self.used.register_buffer(str(layer), used, persistent=False)

    def parameter_groups(self, parameters: Iterable[nn.Parameter]) -> list[dict[str, Any]]:
        """The optimiser's own decay would move the weights of earlier tasks: `loss` has it."""
        return [{"params": [weight for weight in parameters if weight.requires_grad]}]

    @tensor_step
    def observe(self, batch: Batch) -> Tensor:
        return self.step(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        free = (kernel.square().sum() for kernel in self.guarded()) if self.weight_decay else ()
        return super().loss(batch) + self.weight_decay * sum(free) / 2

    def guarded(self) -> list[Tensor]:
        """The kernels, with no gradient for the weights that earlier tasks use."""
        pairs = zip(self.used.buffers(), self.kernels, strict=True)
        return [torch.where(used, kernel.detach(), kernel) for used, kernel in pairs]

    def chosen(self, rating: Tensor) -> Tensor:
        """1 for the best-rated weights and 0 for the rest. The gradient passes straight through."""
        size = rating.abs()
        cut = size.detach().flatten().kthvalue(int((1 - self.share) * size.numel()) + 1).values
        return (size >= cut).float() + (size - size.detach())

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        if hasattr(self.masks, str(task)):
            pairs = zip(self.kernels, self.stored_masks(task), strict=True)
        else:
            pairs = zip(self.guarded(), list(map(self.chosen, self.ratings)), strict=True)
        return self.heads[task](self.nets[task](x, [kernel * mask for kernel, mask in pairs]))

    @torch.no_grad()
    def end_task(self, task: Task) -> None:
        """Keep the task's mask, eight weights to a byte."""
        bits = torch.cat([self.chosen(rating).flatten() for rating in self.ratings])
        octets = F.pad(bits, (0, -len(bits) % 8)).view(-1, 8)
        packed = (octets * 2 ** torch.arange(8, device=bits.device)).sum(1)
        self.masks.register_buffer(str(task.index), packed.to(torch.uint8))

    def stored_masks(self, task: int) -> list[Tensor]:
        """A finished task's mask for each kernel."""
        packed, sizes = self.masks.get_buffer(str(task)), [k.numel() for k in self.kernels]
        places = torch.arange(8, dtype=torch.uint8, device=packed.device)
        bits = (packed[:, None] >> places & 1).bool().flatten()[: sum(sizes)].split(sizes)
        return [mask.view(kernel.shape) for mask, kernel in zip(bits, self.kernels, strict=True)]
