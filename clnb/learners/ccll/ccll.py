"""Calibrating CNNs for Lifelong Learning (Singh, Verma, Mazumder, Carin and Rai, NeurIPS 2020)."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.between_steps import uncounted
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.learners.parts.pretraining import DataSet, check_shape, pretraining_task
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.task_inference import (
    Density,
    Moments,
    by_density,
    by_entropy,
    by_relative_distance,
)
from clnb.learners.parts.tensor_step import tensor_step
from clnb.models import Calibrated, calibrate, evaluating
from clnb.models.backbones import MLPS
from clnb.models.calibration import Calibration, Init, Norm, gate_after_norms
from clnb.settings import Rate, Repeats, Share, Size, Width

# In one pass the features change as they are counted. A sample's weight halves over this share
# of its task.
HALF_LIFE = 0.25


class CCLL(PerTaskLearner):
    """Freeze the network after one task, and calibrate it for each later one.

    A small module after each convolution corrects its output, first in space and then channel by
    channel. Each task has its own modules and head, and nothing that an earlier task uses ever
    changes, so nothing is forgotten. No image is stored.

    Citation: Singh, Verma, Mazumder, Carin and Rai, "Calibrating CNNs for Lifelong Learning",
    NeurIPS 2020.

    Departures: the paper is silent on the network's own batch norms, and here each task has its
    own (`norm`). The paper needs the task at test time, and here it can also be inferred: by the
    lowest entropy (`entropy`), from a density over each task's features (`task_unknown`), or from
    both with the features' length (`relative`), which is what `predict` uses.

    Defaults: the benchmark's. On an MLP only scales and a head are trained, which need a higher
    rate. The one for your own data was chosen on held-out digits.
    """

    name = "ccll"
    search_space = {"weight_decay": Around(10)}
    defaults = {"own mlp": {"lr": 0.2}}

    alpha: Width = 1
    """Channels in a group of the spatial module."""
    beta: Width = 1
    """Channels in a group of the channel-wise module."""
    spatial: bool = True
    """Whether there is a spatial module (equations 1 and 2)."""
    channel: bool = True
    """Whether there is a channel-wise module (equations 3 and 4)."""
    module_init: Init = "neutral"
    """Whether a new module treats all samples alike, or has PyTorch's `random` first weights."""
    gate_rate: Rate = 1
    """The channel-wise modules learn at this multiple of `lr`."""
    gate_decay: bool = True
    """Whether `weight_decay` applies to the channel-wise modules."""
    gate_place: Literal["conv", "norm"] = "conv"
    """Whether a gate follows the convolution, as in the paper, or the network's batch norm."""
    norm: Norm = "per_task"
    """What a task keeps of the network's batch norms: all, the `statistics`, or nothing."""
    start: Literal["previous", "scratch"] = "previous"
    """Where a task's modules start. `scratch` is the SC variant of the paper's Figure 5."""
    train_base: bool = True
    """`False` freezes the base for the first task too: the SF variant, or a pretrained base."""
    pretrain: DataSet | None = None
    """A data set on which the network is trained, unscored, before the first task (Table 5)."""
    pretrain_epochs: Repeats | None = None
    """The default is as many as a task has."""
    pretrain_fraction: Annotated[Share, Field(gt=0)] = 1.0
    """The share of that data set's training images to use."""
    density_rank: Size | None = 16
    """Directions kept of each task's features, to infer the task. `None` keeps no density."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        dense = settings["backbone"] in [*MLPS]
        no_spatial, no_gate = dense or not settings["spatial"], dense or not settings["channel"]
        return super()._idle_settings(settings) | {
            "spatial channel norm": dense,
            "alpha": no_spatial,
            "beta gate_rate gate_decay gate_place": no_gate,
            "module_init": no_spatial and no_gate,
            "pretrain_epochs pretrain_fraction": not settings["pretrain"],
        }

    def build(self) -> None:
        if self.pretrain:
            check_shape(self.pretrain, self.protocol)
        self.net = self.make_network()
        self.heads = nn.ModuleList()
        self.densities: Any = nn.ModuleList()
        self.moments = Moments()

    def make_network(self) -> Calibrated:
        """The backbone with the first task's modules."""
        network = calibrate(
            self.make_backbone(),
            self.alpha,
            self.beta,
            spatial=self.spatial,
            channel=self.channel,
            norm=self.norm,
            dense=True,
            train_base=self.train_base,
            init=self.module_init,
        )
        return gate_after_norms(network) if self.channel and self.gate_place == "norm" else network

    def parameter_groups(self, parameters: Iterable[nn.Parameter]) -> list[dict[str, Any]]:
        groups = super().parameter_groups(parameters)
        if self.gate_rate == 1 and self.gate_decay:
            return groups
        modules = [m for m in self.modules() if isinstance(m, Calibration) and m.gate]
        gates = {p for m in modules for n, p in m.named_parameters() if n.startswith("gate")}
        decayed = groups[0]["params"]
        groups[0]["params"] = [p for p in decayed if p not in gates]
        own = {"lr": self.lr * self.gate_rate, "weight_decay": self.weight_decay * self.gate_decay}
        return [*groups, own | {"params": [p for p in decayed if p in gates]}]

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        width = self.net.network.width
        self.heads.requires_grad_(False).append(nn.Linear(width, max(spec.outputs) + 1))
        if spec.index:
            self.net.add_task(start=-1 if self.start == "previous" else None)
        if self.density_rank is not None:
            self.densities.append(Density(len(spec.outputs), width, self.density_rank))

    def begin_task(self, task: Task) -> None:
        if self.pretrain and not task.index:
            self.train_first_on(
                pretraining_task(self.pretrain, task, self.pretrain_epochs, self.pretrain_fraction)
            )
        if self.densities:
            self.moments = Moments(max(task.spec.outputs) + 1, self.net.network.width)
            self.half_life = HALF_LIFE * task.size
        super().begin_task(task)

    def train_first_on(self, task: Task) -> None:
        """Start from the base and the modules that a twin learns on `task`, without its head."""
        settings = self.settings | {"pretrain": None, "train_base": True, "density_rank": None}
        twin = type(self)(self.protocol, seed=self.seed, runtime=self.runtime, **settings)
        with uncounted():
            twin.learn(task)
        self.net.load_state_dict(twin.net.state_dict())
        self.train_flops += twin.train_flops

    @tensor_step
    def observe(self, batch: Batch) -> Tensor:
        return self.step(self.loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        """Cross-entropy on the newest task: no replay and no distillation."""
        features, logits = self.answer(batch.x, len(self.heads) - 1)
        if self.protocol.online and self.training and len(self.moments.counts):
            self.moments.add(features, batch.y, keep=0.5 ** (len(batch) / self.half_life))
        return F.cross_entropy(logits, batch.y)

    def end_task(self, task: Task) -> None:
        """Fit the density. With many epochs, the finished network looks at the data again."""
        if not self.densities:
            return
        if not self.protocol.online:
            with evaluating(self):
                for batch in task.plain():
                    self.moments.add(self.answer(batch.x, task.index)[0], batch.y)
        self.densities[task.index].fit(self.moments, task.spec.outputs)
        self.moments = Moments()

    def answer(self, x: Tensor, task: int) -> tuple[Tensor, Tensor]:
        """Figure 2: features from the base with one task's modules, and that task's logits."""
        with self.runtime.autocast():
            features = self.net(x, task)
            return features.float(), self.heads[task](features).float()

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        """One task's logits for a whole batch."""
        return self.answer(x, task)[1]

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        """Try every task's network on `x`: one forward pass a task, shared by all rules."""
        rules: dict[str, list[Tensor]] = {"relative": [], "task_unknown": [], "entropy": []}
        for spec in self.specs:
            features, logits = self.answer(x, spec.index)
            logits = logits[:, spec.outputs]
            rules["entropy"].append(by_entropy(logits))
            if self.densities:
                density = self.densities[spec.index]
                distance, length = density(features), density.length(features)
                rules["relative"].append(by_relative_distance(logits, distance, length))
                rules["task_unknown"].append(by_density(logits, distance))
        return {name: torch.cat(scores, 1) for name, scores in rules.items() if scores}
