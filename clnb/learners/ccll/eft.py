"""Efficient Feature Transformations (Verma, Liang, Mehta, Rai and Carin, CVPR 2021)."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn

from clnb.data import Task
from clnb.errors import InputError
from clnb.learners.ccll.ccll import CCLL
from clnb.models import Calibrated
from clnb.models.calibration import groups_of
from clnb.settings import Width


class EFT(CCLL):
    """CCLL's successor: two grouped convolutions after each frozen one.

    The network freezes after the first task, as in CCLL. Each task passes every convolution's
    output through a 3×3 and a 1×1 convolution of its own, and adds the two. There is no gate. The
    groups mix channels, which CCLL's do not, at several times the parameters.

    Citation: Verma et al., Efficient Feature Transformations for Discriminative and Generative
    Continual Learning, CVPR 2021.

    Departures: the first task's modules start as the identity. The paper's loss that sets tasks'
    features apart is left out, so with the task unknown it has CCLL's rules. The last epoch
    answers, where the authors' notebook keeps its best one on the test set.

    Defaults: the paper's group sizes, and CCLL's training. Short runs do far better with the
    training of `ccll_plus`, as the plan `successors` gives it.
    """

    name = "eft"
    defaults = {"own mlp": {"backbone": "lenet", "lr": 0.03}}

    alpha: Width = 8
    """Channels in a group of the 3×3 convolution."""
    beta: Width = 16
    """Channels in a group of the 1×1 convolution."""
    spatial: bool = True
    """Whether there is the 3×3 convolution."""
    channel: bool = True
    """Whether there is the 1×1 convolution. Without it, the maps pass by unchanged."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {"gate_rate gate_decay gate_place": True}

    def begin_task(self, task: Task) -> None:
        if not (task.index or any(isinstance(m, Transformation) for m in self.modules())):
            raise InputError("EFT transforms convolutions, and this network has none. Use ccll.")
        super().begin_task(task)

    def make_network(self) -> Calibrated:
        sizes = self.alpha * self.spatial, self.beta * self.channel
        make = partial(Transformation, *sizes, self.module_init == "neutral")
        return Calibrated(
            self.make_backbone(), make, norm=self.norm, dense=True, train_base=self.train_base
        )


class Transformation(nn.Module):
    """H = conv3×3(F) + conv1×1(F), each in groups. A size of 0 leaves a convolution out."""

    def __init__(self, alpha: int, beta: int, neutral: bool, conv: nn.Conv2d) -> None:
        super().__init__()
        channels = conv.out_channels
        make = partial(nn.Conv2d, channels, channels, bias=False)
        self.wide = make(3, padding=1, groups=groups_of(channels, alpha)) if alpha else None
        self.point = make(1, groups=groups_of(channels, beta)) if beta else None
        if self.wide and neutral:
            nn.init.zeros_(self.wide.weight)
        if self.point and neutral:
            nn.init.dirac_(self.point.weight, self.point.groups)

    def forward(self, maps: Tensor, inputs: Tensor | None = None) -> Tensor:
        mixed = self.point(maps) if self.point else maps
        return mixed + self.wide(maps) if self.wide else mixed
