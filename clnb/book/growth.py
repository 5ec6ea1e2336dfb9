"""What a task costs CCLL: as its paper counts (Tables 2 and 3, Figure 4), and in true bytes.

The paper does not say how it counts. The manual's page of departures gives our reading.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from clnb.metrics.size import parameters, stored_bytes
from clnb.settings import Count, checked


@dataclass(frozen=True)
class Growth:
    """The size of a base and of one task's modules. FLOPs are for one image, two a weight used."""

    base_parameters: int
    task_parameters: int
    base_flops: int
    task_flops: int

    @property
    def parameter_percent(self) -> float:
        """Table 3: the parameters that each task adds, in percent of the base."""
        return 100 * self.task_parameters / self.base_parameters

    @property
    def flop_percent(self) -> float:
        """Table 3: the work that the modules add to a forward pass, in percent of the base's."""
        return 100 * self.task_flops / self.base_flops

    def parameters_after(self, tasks: int) -> int:
        """Figure 4: all parameters after so many tasks."""
        return self.base_parameters + tasks * self.task_parameters

    def capacity(self, tasks: int) -> float:
        """Table 2: all parameters after so many tasks, in percent of the base."""
        return 100 * self.parameters_after(tasks) / self.base_parameters


def growth(
    network: nn.Module,
    shape: Sequence[int],
    classes: int,
    alpha: int = 1,
    beta: int = 1,
    *,
    spatial: bool = True,
    channel: bool = True,
    dense: bool = True,
    norms: bool = False,
) -> Growth:
    """The paper's count for calibrating `network`, which is given without its modules.

    Args:
        network: turns images into features, `[B, C]` or `[B, C, H, W]`.
        shape: an image's channels, height and width.
        classes: of all tasks together, for the head. Give 0 if `network` has its own.
        alpha: channels in a group of the spatial module.
        beta: channels in a group of the channel-wise module.
        spatial: whether there is a spatial module.
        channel: whether there is a channel-wise module.
        dense: whether each unit of a dense layer has a factor, as on LeNet.
        norms: also count a task's own batch norms, as Table 2 does and Table 3 does not.
    """
    checked({"alpha": Count, "beta": Count}, {"alpha": alpha, "beta": beta})
    calls, width = _trace(network, shape)
    base_products, task_products, added = width * classes, 0, {}
    for layer, places in calls:
        base_products += places * layer.weight.numel()
        outputs = len(layer.weight)
        if isinstance(layer, nn.Linear):
            added[layer] = outputs * dense
            continue
        kernels = 9 * _group(outputs, alpha) * outputs * spatial
        gate = _group(outputs, beta) * outputs * channel
        added[layer] = kernels + gate + 2 * outputs * channel  # the gate has a batch norm
        task_products += places * kernels + gate
    own_norms = sum(parameters(m) for m in network.modules() if norms and isinstance(m, _NormBase))
    base = parameters(network) + (width + 1) * classes
    return Growth(base, sum(added.values()) + own_norms, 2 * base_products, 2 * task_products)


def task_bytes(model: nn.Module, add_task: Callable[[], object]) -> int:
    """Call `add_task`, and return the bytes that `model` must store from then on beyond before.

    For a learner, `add_task` is `lambda: learner.grow(spec)`, which needs no data. The first task's
    modules come with the model, so measure a later one.
    """
    before = stored_bytes(model)
    add_task()
    return stored_bytes(model) - before


def _group(channels: int, size: int) -> int:
    return next(n for n in range(min(size, channels), 0, -1) if channels % n == 0)


def _trace(network: nn.Module, shape: Sequence[int]) -> tuple[list[tuple[Any, int]], int]:
    """Each call of a weighted layer with the places it is applied at, and the features' width."""
    calls = []

    def note(layer: Any, inputs: object, output: Tensor) -> None:
        calls.append((layer, output.numel() // len(layer.weight)))

    copy = deepcopy(network).cpu().eval()
    for layer in copy.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_hook(note)
    with torch.no_grad():
        return calls, copy(torch.zeros(1, *shape)).shape[1]
