"""Task-conditioned hypernetworks (von Oswald, Henning, Sacramento and Grewe, ICLR 2020)."""

from collections import OrderedDict
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.models.hypernetwork import Hypernetwork, initial_scales
from clnb.models.supplied_weights import SuppliedWeights
from clnb.settings import Count, Strength, Width


class HNET(PerTaskLearner):
    """Generate each task's weights from a small embedding of the task.

    A hypernetwork h makes every weight of the network, head included, in chunks. The loss adds
    β times the mean over earlier tasks of ‖h(e) − h*(e)‖², where h* is h at the task's start, so
    their weights stay while no data is replayed. A task adds one embedding and its batch-norm
    statistics, and the network's own weights are never stored.

    Citation: von Oswald, Henning, Sacramento and Grewe, Continual learning with hypernetworks,
    ICLR 2020.

    Departures: the penalty does not look one step ahead (ΔΘ = 0, an option in the authors' code).
    The hypernetwork is always linear, as theirs is for ResNet-32, and its outputs are scaled for
    each layer. Epochs, batches and the schedule are the benchmark's.

    Defaults: on `cifar10_100` they are the authors'. Elsewhere β was chosen on held-out digits,
    so the other CIFAR benchmarks are untuned. The hypernetwork has about 2 × `chunk` × `embedding`
    parameters, which by default is ResNet-32's size. Raise `chunk` for a larger network.
    """

    name = "hnet"
    defaults = {"cifar10_100": {"strength": 0.05}}
    replaces_weights = True

    optimiser = "adam"
    lr = 1e-3
    momentum = 0.9
    weight_decay = 0.0
    strength: Strength = 1
    """β."""
    chunk: Annotated[Count, Field(le=10_000_000)] = 7000
    """The weights that one pass of the hypernetwork makes."""
    embedding: Width = 32
    """The size of a task's embedding and of a chunk's."""

    def build(self) -> None:
        self.hypernetwork = Hypernetwork(self.chunk, self.embedding)
        self.embeddings, self.anchor = nn.ParameterList(), nn.Module()
        self.networks: Any = nn.ModuleList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        backbone = self.make_backbone()
        head = nn.Linear(backbone.width, max(spec.outputs) + 1)
        network = nn.Sequential(OrderedDict(backbone=backbone, head=head))
        weights = dict(network.named_parameters())
        self.networks.append(SuppliedWeights(network, weights, self.runtime.channels_last))
        self.hypernetwork.cover(initial_scales(self.networks[-1].shapes))
        self.embeddings.requires_grad_(False).append(torch.randn(self.embedding))

    def generate(self, task: int) -> list[Tensor]:
        """A task's weights: h(e), cut into tensors. Batch norm's scales lie around 1."""
        shapes = self.networks[task].shapes
        sizes = [shape.numel() for shape in shapes.values()]
        values = self.hypernetwork(self.embeddings[task])
        pieces = values.split([*sizes, len(values) - sum(sizes)])
        return [
            piece + 1 if len(shape) == 1 and name.endswith("weight") else piece.view(shape)
            for (name, shape), piece in zip(shapes.items(), pieces, strict=False)
        ]

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        return self.networks[task](x, self.generate(task))

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if task.index:
            for name, half in zip("ab", self.hypernetwork.halves(self.earlier()), strict=True):
                self.anchor.register_buffer(name, half.detach(), persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        """Equation 2."""
        if len(self.specs) == 1:
            return super().loss(batch)
        drift = self.hypernetwork.drift(self.earlier(), *self.anchor.buffers())
        return super().loss(batch) + self.strength * drift

    def end_task(self, task: Task) -> None:
        self.anchor = nn.Module()

    def earlier(self) -> Tensor:
        """The embeddings of the tasks before the newest."""
        return torch.stack(list(self.embeddings)[:-1])
