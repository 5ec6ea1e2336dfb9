"""One network a task: no forgetting, and no sharing."""

from copy import deepcopy

import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.baselines.finetune import Finetune
from clnb.learners.parts.input_form import as_network_takes
from clnb.learners.parts.per_task import PerTaskLearner
from clnb.models import Network


class Independent(Finetune, PerTaskLearner):
    """Train a whole new network for each task.

    Nothing is forgotten, and the parameters grow with every task. CCLL's paper calls it STL.

    Citation: Lopez-Paz and Ranzato, Gradient Episodic Memory for Continual Learning, NeurIPS 2017.

    Departures: as in CTN's and CCLL's papers, each network has the full backbone and starts from
    scratch. GEM's are narrower and start from the one before: that is a smaller `backbone` with
    `warm_start=true`.

    Defaults: searched on the tuning tasks of permuted MNIST and, at 10% of the data, Split CIFAR.
    Other benchmarks are untuned.
    """

    name = "independent"
    defaults = {"permuted_mnist": {"lr": 0.1, "updates": 3}, "split_cifar100": {"updates": 3}}

    warm_start: bool = False
    """Whether a task's backbone starts as a copy of the previous task's."""

    def build(self) -> None:
        self.protocol = as_network_takes(self.protocol, self.backbone)
        self.nets = nn.ModuleList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        warm = self.warm_start and spec.index
        backbone = deepcopy(self.network(-1).backbone) if warm else self.make_backbone()
        self.nets.append(Network(backbone, shared_head=True))
        self.network(-1).grow(max(spec.outputs) + 1)

    def network(self, task: int) -> Network:
        """A task's own network."""
        return self.nets[task]  # type: ignore[return-value]

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self.optimizer = self.make_optimizer(self.network(-1).parameters())

    def loss(self, batch: Batch) -> Tensor:
        return F.cross_entropy(self.logits(batch.x, -1), batch.y)

    def logits(self, x: Tensor, task: int) -> Tensor:
        """The logits of one task's network."""
        with self.runtime.autocast():
            return self.network(task)(x, None).float()

    def task_logits(self, x: Tensor, task: int) -> Tensor:
        return self.logits(x, task)
