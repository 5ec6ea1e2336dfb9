"""CCLL's calibration modules (Singh, Verma, Mazumder, Carin and Rai, NeurIPS 2020, section 2.2)."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from clnb.errors import InputError, unknown
from clnb.models.norm import BatchNorm2d, adopt_batch_norms
from clnb.models.own import frozen_by_user, keep_frozen
from clnb.settings import Count, checked

Norm = Literal["per_task", "statistics", "frozen"]
Init = Literal["neutral", "random"]


def groups_of(channels: int, size: int) -> int:
    """The number of groups of `size` channels, or of the next size down that divides them."""
    return channels // max(n for n in range(1, size + 1) if channels % n == 0)


class Calibration(nn.Module):
    """CM of equation 5: spatial calibration in groups of `alpha`, then channel-wise in `beta`.

    A `neutral` module starts by halving every map, which the batch norm after it undoes. A
    `random` one has PyTorch's first weights, and scales each sample by a factor of its own.
    """

    def __init__(
        self,
        channels: int,
        alpha: int = 1,
        beta: int = 1,
        spatial: bool = True,
        channel: bool = True,
        init: Init = "neutral",
    ) -> None:
        super().__init__()
        conv = partial(nn.Conv2d, channels, channels, bias=False)
        self.spatial = conv(3, padding=1, groups=groups_of(channels, alpha)) if spatial else None
        self.gate = conv(1, groups=groups_of(channels, beta)) if channel else None
        self.gate_norm = BatchNorm2d(channels) if channel else nn.Identity()
        if self.spatial and init == "neutral":
            nn.init.zeros_(self.spatial.weight)
        if self.gate and init == "neutral":
            nn.init.dirac_(self.gate.weight, self.gate.groups)
            nn.init.zeros_(self.gate_norm.get_parameter("weight"))

    def calibrate_space(self, maps: Tensor) -> Tensor:
        """Equations 1 and 2: GCONV(M) + M."""
        return maps if self.spatial is None else self.spatial(maps) + maps

    def channel_weights(self, maps: Tensor) -> Tensor:
        """Equation 3: σ(BN(GCONV(GAP(M*)))), as `[B, C]`."""
        assert self.gate is not None
        size = self.gate.weight.shape[1]
        pooled = F.adaptive_avg_pool2d(maps, 1).view(len(maps), -1, 1, size)
        mixed = (pooled * self.gate.weight.view(-1, size, size)).sum(3).flatten(1)
        return self.gate_norm(mixed).sigmoid()

    def calibrate_channels(self, maps: Tensor) -> Tensor:
        """Equation 4: ξ(M*) ⊗ M*."""
        if self.gate is None:
            return maps
        return self.channel_weights(maps).to(maps.dtype)[:, :, None, None] * maps

    def forward(self, maps: Tensor, inputs: Tensor | None = None) -> Tensor:
        return self.calibrate_channels(self.calibrate_space(maps))


class UnitScale(nn.Module):
    """What calibrates a dense layer: one factor a unit."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(units))

    def forward(self, units: Tensor, inputs: Tensor | None = None) -> Tensor:
        tokens = units.ndim == 3  # too many to widen to float32 under autocast
        return units * (self.scale.to(units.dtype) if tokens else self.scale)


class PerTask(nn.ModuleList):
    """One version of a layer for each task. The `active` one runs."""

    active = 0

    def forward(self, *inputs: Tensor) -> Tensor:
        return self[self.active](*inputs)


def _apply_calibration(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return layer.calibration(output, inputs[0])


class Calibrated(nn.Module):
    """A network whose convolutions are followed by one calibration module a task. See `calibrate`.

    `make` builds the module for a convolution. That module is called with the convolution's
    output and its input.
    """

    def __init__(
        self,
        network: nn.Module,
        make: Callable[[nn.Conv2d], nn.Module],
        *,
        norm: Norm = "per_task",
        dense: bool = False,
        head: str | None = None,
        train_base: bool = True,
    ) -> None:
        super().__init__()
        self.network, self.norm = network, norm
        self.tasks = 1
        self._train_base = train_base
        self._make = make
        self._makers: dict[PerTask, Callable[[], nn.Module]] = {}
        self._versions: list[PerTask] = []
        adopt_batch_norms(network)
        layers = {n: m for n, m in network.named_modules() if "_closed" not in vars(m)}
        if head is not None and not isinstance(layers.get(head), nn.Linear):
            raise unknown("head", head, (n for n, m in layers.items() if isinstance(m, nn.Linear)))
        self._head = self._per_task(head) if head else None
        for name, layer in layers.items():
            if isinstance(layer, _NormBase) and norm != "frozen":
                self._per_task(name)
            elif isinstance(layer, nn.Conv2d) or (
                dense and isinstance(layer, nn.Linear) and name != head
            ):
                layer.calibration = self.for_each_task(partial(self._fresh, layer))
                layer.register_forward_hook(_apply_calibration)
        if not self._makers:
            raise InputError("There is nothing to calibrate: the network has no Conv2d layer.")
        self._freeze_all_but_newest()

    def for_each_task(self, make: Callable[[], nn.Module]) -> PerTask:
        """A module that every task will have its own version of. Put it in the network yourself."""
        versions = PerTask([make()])
        self._versions.append(versions)
        self._makers[versions] = make
        return versions

    def add_task(self, classes: int | None = None, start: int | None = -1) -> int:
        """Freeze everything so far, switch to a new task and return its number.

        Its modules begin as copies of task `start`'s, the previous task's by default, or afresh
        with `None`. Its head, if the network has one, is new and has `classes` outputs.
        """
        if classes is not None and self._head is None:
            raise InputError("To give each task its own classes, name the head: head='fc'.")
        for versions in self._versions:
            source = versions[-1 if start is None else start]
            tied = source.parameters() if self._has_tied_scale(source) else ()
            versions.append(deepcopy(source, {id(p): p for p in tied}))
        if start is None:
            for versions, make in self._makers.items():
                versions[-1] = make()
        if self._head:
            old: Any = self._head[-1]
            self._head[-1] = nn.Linear(old.in_features, classes or old.out_features).to(old.weight)
        self.tasks += 1
        self._freeze_all_but_newest()
        return self.tasks - 1

    def use(self, task: int) -> None:
        """Answer as `task` from now on."""
        if not 0 <= task < self.tasks:
            raise InputError(f"There is no task {task}: the tasks are 0 to {self.tasks - 1}.")
        for versions in self._versions:
            versions.active = task

    def task_modules(self, task: int) -> nn.ModuleList:
        """All that belongs to one task: its calibration modules, batch norms and head."""
        return nn.ModuleList(versions[task] for versions in self._versions)

    def forward(self, x: Tensor, task: int | None = None) -> Tensor:
        """The network's output for `task`, or for the task in use."""
        current = self._versions[0].active
        if task is None or task == current:
            return self.network(x)
        self.use(task)
        try:
            return self.network(x)
        finally:
            self.use(current)

    def train(self, mode: bool = True) -> Self:
        """Frozen batch norms stay in evaluation mode, or their statistics would drift."""
        super().train(mode)
        learning = set(self._learning().modules())
        for layer in self.modules():
            if isinstance(layer, _NormBase) and layer not in learning:
                layer.eval()
        return self

    def _learning(self) -> nn.Module:
        base_learns = self.tasks == 1 and self._train_base
        return self.network if base_learns else self.task_modules(self.tasks - 1)

    def _freeze_all_but_newest(self) -> None:
        self.requires_grad_(False).zero_grad()
        self._learning().requires_grad_(True)
        for weight in frozen_by_user(self):
            weight.requires_grad_(False)
        if self.tasks > 1 or not self._train_base:
            for layer in filter(self._has_tied_scale, self.task_modules(-1)):
                layer.requires_grad_(False)
        self.use(self.tasks - 1)
        self.train(self.training)

    def _has_tied_scale(self, layer: nn.Module) -> bool:
        return self.norm == "statistics" and isinstance(layer, _NormBase)

    def _per_task(self, name: str) -> PerTask:
        versions = PerTask([self.network.get_submodule(name)])
        self.network.set_submodule(name, versions)
        self._versions.append(versions)
        return versions

    def _fresh(self, layer: nn.Conv2d | nn.Linear) -> nn.Module:
        made = self._make(layer) if isinstance(layer, nn.Conv2d) else UnitScale(layer.out_features)
        return made.to(layer.weight.device, layer.weight.dtype)


def calibrate(
    network: nn.Module,
    alpha: int = 1,
    beta: int = 1,
    *,
    spatial: bool = True,
    channel: bool = True,
    norm: Norm = "per_task",
    dense: bool = False,
    head: str | None = None,
    train_base: bool = True,
    init: Init = "neutral",
) -> Calibrated:
    """A copy of `network` with CCLL's modules after every `Conv2d`, ready for its first task.

    Train it as usual, call `add_task()`, and train again with a new optimiser: from then on only
    the newest task's modules learn. `model(x, task=0)` answers as an earlier task.

    Args:
        alpha: channels in a group of the spatial module.
        beta: channels in a group of the channel-wise module.
        spatial: whether there is a spatial module.
        channel: whether there is a channel-wise module.
        norm: what each task keeps of the network's own batch norms: all (`per_task`), the running
            `statistics` alone, or nothing (`frozen`).
        dense: also scale each unit of the `Linear` layers.
        head: the name of the final `Linear` layer, such as `"fc"`, to give each task its own.
        train_base: `False` freezes the network for the first task too, as when it is pretrained.
        init: whether a new module treats all samples alike (`neutral`), or has `random` weights.
    """
    kinds = {"alpha": Count, "beta": Count, "norm": Norm, "init": Init}
    checked(kinds, {"alpha": alpha, "beta": beta, "norm": norm, "init": init})

    def make(conv: nn.Conv2d) -> Calibration:
        return Calibration(conv.out_channels, alpha, beta, spatial, channel, init)

    network = deepcopy(network)
    if train_base:
        keep_frozen(network, but=dict(network.named_modules()).get(head or "no head"))
    return Calibrated(network, make, norm=norm, dense=dense, head=head, train_base=train_base)


def gate_after_norms(model: Calibrated) -> Calibrated:
    """Move each gate behind the batch norm that follows its convolution. Call it on a new model."""
    for block in [part for part in model.network.modules() if isinstance(part, nn.Sequential)]:
        for conv, after in pairwise(block):
            norm = after[0] if isinstance(after, PerTask) else after
            if isinstance(conv, nn.Conv2d) and isinstance(norm, _NormBase):
                conv._forward_hooks.clear()
                conv.register_forward_hook(_apply_spatial)
                after.register_forward_hook(partial(_apply_gate, conv))
    return model


def _apply_spatial(conv: Any, inputs: object, maps: Tensor) -> Tensor:
    return conv.calibration[conv.calibration.active].calibrate_space(maps)


def _apply_gate(conv: Any, norm: nn.Module, inputs: object, maps: Tensor) -> Tensor:
    """The factor of 2 makes a neutral gate the identity, since no norm follows to undo its half."""
    return 2 * conv.calibration[conv.calibration.active].calibrate_channels(maps)
