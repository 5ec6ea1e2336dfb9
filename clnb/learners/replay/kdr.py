"""Distillation and retrospection (Hou, Pan, Loy, Wang and Lin, ECCV 2018)."""

from copy import deepcopy

import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.soft_labels import distillation, label_all
from clnb.learners.replay.er import ER
from clnb.models import Frozen
from clnb.settings import Rate, Strength


class KDR(ER):
    """Learn each task from an expert, and the earlier ones from memory.

    A copy of the network first learns the new task alone. The network is then trained with no
    labels: on new images to answer as that expert does, and on stored ones to answer as it did
    before the task. The expert is thrown away. The task is read twice, which its records show.

    Citation: Hou et al., Lifelong Learning via Progressive Distillation and Retrospection, ECCV
    2018.

    Departures: the previous network's answers on the unaugmented memory are stored in place of
    that network. The earlier tasks share one replay batch, where the paper has a term for each.
    Both terms are multiplied by τ², so that one rate suits both stages. There is no pretraining.

    Defaults: τ = 2 is the authors'; the rest is ER's, checked on permuted MNIST's tuning tasks,
    where a higher rate was close to unstable. Split CIFAR's rate is from its tuning tasks, at 10%
    of the data. Other benchmarks are untuned.
    """

    name = "kdr"
    search_space = {"strength": Around(10)}
    revisits = True
    defaults = {"split_cifar100": {"lr": 0.01}}

    strength: Strength = 1
    """The weight of the term on stored samples."""
    temperature: Rate = 2
    """τ: how much the stored answers are softened."""

    def train_on(self, task: Task) -> None:
        self.grow(task.spec)
        self.begin_task(task)
        self.learn_from(self.train_expert(task), task)
        self.end_task(task)

    def train_expert(self, task: Task) -> Frozen:
        """Stage 1: a copy of the network, finetuned on `task`."""
        expert = deepcopy(self.net)

        def observe(batch: Batch) -> Tensor:
            for _ in range(self.updates):
                with self.runtime.autocast():
                    loss = F.cross_entropy(expert(batch.x, batch.tasks), batch.y)
                self.step(loss)
            return loss

        self.optimizer = self.make_optimizer(expert.parameters())
        self.fit(task, observe, trains=expert)
        return Frozen(expert)

    def learn_from(self, expert: Frozen, task: Task) -> None:
        """Stage 2: ER's loop, with the expert's answers as each batch's soft labels."""

        def observe(batch: Batch) -> Tensor:
            with self.runtime.autocast():
                logits = expert(batch.x, batch.tasks).float()
            return self.observe(batch.replace(soft=(logits / self.temperature).softmax(1)))

        self.optimizer = self.make_optimizer(self.net.parameters())
        self.fit(task, observe, trains=self)

    def recall(self, count: int) -> Batch | None:
        return self.episodic.sample_earlier(count)

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        tau = self.temperature
        if old is None:
            return tau**2 * distillation(self(new.x, new.tasks), new.soft, tau)
        logits, replayed = self.together(new, old)
        retrospection = distillation(replayed, old.soft, tau)
        return tau**2 * (distillation(logits, new.soft, tau) + self.strength * retrospection)

    def end_task(self, task: Task) -> None:
        if len(self.episodic):
            label_all(self, self.episodic, self.temperature)
