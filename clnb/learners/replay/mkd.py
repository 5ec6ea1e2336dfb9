"""Replay with momentum knowledge distillation (Michel, Wang, Xiao and Yamasaki, ICML 2024)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec, to_float
from clnb.data.views import distorted, filled
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.tensor_step import tensor_step
from clnb.learners.parts.trailing import Trailing
from clnb.learners.replay.er import ER
from clnb.memories import Reservoir
from clnb.settings import Rate, Share, Strength


class MKD(ER):
    """Replay, taught by a slow average of the network's own weights.

    After each step a teacher moves a little towards the student, so it still knows what the student
    is about to forget. The student learns the labels of distorted images, and the teacher's answers
    on them from both the distorted and the plain images. An answer comes from the mean of the two
    networks' weights. It needs no task boundaries.

    Citation: Michel et al., Rethinking Momentum Knowledge Distillation in Online Continual
    Learning, ICML 2024.

    Departures: it follows the authors' code, where the paper gives both views to the teacher. A
    distorted copy keeps its hue. The teacher starts as a plain mean, and theirs near zero. The head
    has no output for a class that has not come yet.

    Defaults: the authors'. On your own data the teacher is quicker, since theirs holds the student
    back for hundreds of steps after a task begins. `split_cifar100` has the best of four trials on
    its tuning tasks.
    """

    name = "mkd"
    search_space = {"strength": Around(3)}
    defaults = {"own": {"teacher_rate": 0.2}, "split_cifar100": {"strength": 1}}

    optimiser, lr, updates, replay_batch = "adam", 5e-4, 1, 64
    teacher_rate: Share = 0.01
    """α: how far the teacher moves towards the student after each step."""
    strength: Strength = 5.5
    """λ: the weight of the teacher's answers."""
    temperature: Rate = 4.0
    """τ: how much both networks' answers are softened."""

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)
        self.teacher = Trailing(self.net)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.teacher.grow(self.net)

    def observe(self, batch: Batch) -> Tensor:
        self.teacher.grow(self.net)  # with no boundaries, any batch may bring a class
        for _ in range(self.updates):
            both = filled(batch, self.episodic.sample(self.replay_batch), self.replay_batch)
            loss = self.distil(both.replace(x=distorted(to_float(both.raw), self.rng)))
            self.teacher.follow(self.net, self.teacher_rate)
        self.episodic.add(batch)
        return loss

    @tensor_step
    def distil(self, batch: Batch) -> Tensor:
        """One step on CE + λτ² KL, with the KL averaged over the student's two views."""
        with torch.no_grad(), self.runtime.autocast():
            taught = self.teacher(batch.x, batch.tasks).float()
        views = self(batch.x, batch.tasks), self(to_float(batch.raw), batch.tasks)
        apart = sum(divergence(taught, view, self.temperature) for view in views) / 2
        weight = self.strength * self.temperature**2
        return self.step(F.cross_entropy(views[0], batch.y) + weight * apart)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        if self.training:
            return self.net(x, tasks)
        pairs = zip(self.net.named_parameters(), self.teacher.parameters(), strict=True)
        means = {name: (student + teacher) / 2 for (name, student), teacher in pairs}
        return torch.func.functional_call(self.net, means, (x, tasks))
