"""What one task adds to the base: a head, where its classes lie, and perhaps calibration."""

from copy import deepcopy
from typing import Any, Literal, Self

import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor, nn

from clnb.lifelong.base import FORMAT
from clnb.models import Calibrated
from clnb.models.discriminant import Cloud
from clnb.models.low_rank import correct

Kind = Literal["linear", "calibration"]
CORRECTED = 2
"""The format of a task whose calibration has low-rank corrections. Any other's is 1."""


class TaskInfo(BaseModel, frozen=True):
    """What a task's file says of it."""

    format: int = FORMAT
    name: str
    labels: list[str]
    kind: Kind
    photos: int
    accuracy: float | None
    """Percent of the held-out photos, if there were any."""
    settings: dict[str, Any]
    versions: dict[str, str]
    base: str
    """The identity of the base that it was learned on."""
    counts: list[int] = []
    """Each class's photos. A task from the first release has none."""
    number: int = 0
    """Its place in the order of learning."""

    @property
    def rank(self) -> int:
        """Of its calibration's corrections."""
        return self.settings["rank"] if self.format == CORRECTED else 0


class IdentityCalibration(nn.Module):
    """CCLL's spatial and channel-wise module, in a form that starts as the identity.

    The gate is doubled so that it starts at 1, and has a bias in place of batch norm. Stored tasks
    depend on this arithmetic to the last bit, so it is not shared with the library's module.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.spatial = nn.Parameter(torch.zeros(conv.out_channels, 1, 3, 3))
        self.gate = nn.Parameter(torch.zeros(conv.out_channels, 1, 1))
        self.bias = nn.Parameter(torch.zeros(conv.out_channels, 1, 1))

    def forward(self, maps: Tensor, inputs: Tensor | None = None) -> Tensor:
        maps = maps + F.conv2d(maps, self.spatial, padding=1, groups=len(self.spatial))
        return maps * (2 * (maps.mean((2, 3), keepdim=True) * self.gate + self.bias).sigmoid())


def calibrated(late: nn.Module, rank: int = 0) -> Calibrated:
    """The late stages with one task's modules. Their own weights are shared, not copied."""
    shared = {id(tensor): tensor for tensor in (*late.parameters(), *late.buffers())}
    options: dict[str, Any] = {"norm": "frozen", "dense": True, "train_base": False}
    network = Calibrated(deepcopy(late, shared), IdentityCalibration, **options)
    return (correct(network, rank, dense=True) if rank else network).eval()


class Task(nn.Module):
    """A linear head on the base's features, or on those of its own `late` stages."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, weight: Tensor, bias: Tensor, cloud: Cloud, late: Calibrated | None = None
    ) -> None:
        super().__init__()
        self.register_buffer("weight", weight.detach().clone())
        self.register_buffer("bias", bias.detach().clone())
        self.cloud, self.late = cloud, late
        self.eval().requires_grad_(False)

    def forward(self, started: Tensor, features: Tensor | None) -> Tensor:
        """The logits, from the output of the base's early stages and its plain features."""
        if self.late is not None:
            features = self.late(started.clone())  # a stage may work in place
        assert features is not None
        with torch.autocast(features.device.type, enabled=False):
            return F.linear(features.float(), self.weight, self.bias)

    def tensors(self) -> dict[str, Tensor]:
        """All that is stored."""
        own = {"weight": self.weight, "bias": self.bias} | self.cloud._asdict()
        if self.late is None:
            return own
        return own | self.late.task_modules(0).state_dict(prefix="calibration.")

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], late: nn.Module, rank: int = 0) -> Self:
        """The task that `tensors` came from, on the base's `late` stages."""
        modules = {
            name.removeprefix("calibration."): tensor
            for name, tensor in tensors.items()
            if name.startswith("calibration.")
        }
        own = calibrated(late, rank) if modules else None
        if own is not None:
            own.task_modules(0).load_state_dict(modules)
        cloud = Cloud(*(tensors[name].clone() for name in Cloud._fields))
        return cls(tensors["weight"], tensors["bias"], cloud, own)
