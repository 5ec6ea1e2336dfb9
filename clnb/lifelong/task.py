"""What one task adds to the base: a head, where its classes lie, and perhaps calibration."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.lifelong.base import Base
from clnb.lifelong.folder import Folder
from clnb.lifelong.headers import TaskInfo
from clnb.lifelong.tensors import reading
from clnb.models import Calibrated
from clnb.models.discriminant import Cloud
from clnb.models.low_rank import correct

MOST_SCATTERED = 1024  # photos that show how a task's classes scatter


def cloud_of(features: Tensor, y: Tensor) -> Cloud:
    """Where some classes lie, from features of length 1."""
    sums = torch.zeros(int(y.max()) + 1, features.shape[1]).index_add_(0, y, features)
    centres, step = sums / y.bincount()[:, None], len(y) // MOST_SCATTERED + 1
    return Cloud.around(centres, features[::step] - centres[y[::step]])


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

    @staticmethod
    def stored(folder: Folder, file: Path, base: Base) -> tuple[TaskInfo, "Task"]:
        """A task's file, on the folder's base."""
        info, arrays = folder.task(file)
        folder.check_base(file, info.base)
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        with reading(file):
            late = None
            if info.kind == "calibration":
                late, prefix = calibrated(base.late, info.settings["rank"]), "calibration."
                own = {
                    n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)
                }
                late.task_modules(0).load_state_dict(own)
            cloud = Cloud(*(tensors[name] for name in Cloud._fields))
            return info, Task(tensors["weight"], tensors["bias"], cloud, late)
