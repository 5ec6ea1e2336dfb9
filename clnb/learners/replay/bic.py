"""Bias correction (Wu et al., CVPR 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Task, TaskSpec
from clnb.learners.parts.losses import divergence
from clnb.learners.parts.rehearsal import Rehearsal
from clnb.learners.parts.validation import divide
from clnb.models import evaluating
from clnb.settings import Rate, Share, Strength


class BiC(Rehearsal):
    """Replay and distil, then correct the head's bias towards the new classes.

    Stage 1 trains on the new data and the exemplars with (1 − λ) CE + λ distillation, where λ is
    the old classes' share. The new classes have far more images, so their logits come out too
    high. Stage 2 maps those to αz + β, and fits the two numbers on held-out images of all classes
    alike. This changes no answer within a task: it helps only when the task is unknown.

    Citation: Wu, Chen, Wang, Ye, Liu, Guo and Fu, Large Scale Incremental Learning, CVPR 2019.

    Departures: stage 2 is solved by L-BFGS, with α kept positive and a small pull towards no
    correction. Every task's correction stays in place. The memory grows and joins the batches as
    in `icarl`.

    Defaults: τ and the 9:1 split are the authors'. The other CIFAR settings are the benchmark's,
    and untuned.
    """

    name = "bic"
    defaults = {"permuted_mnist": {"lr": 0.1}}

    temperature: Rate = 2
    """τ: how much the old classes' answers are softened."""
    validation: Share = 0.1
    """The share of the memory that is held out for stage 2."""
    correction_decay: Strength = 0.05
    """The weight of (log α)² + β² in stage 2."""

    def build(self) -> None:
        super().build()
        self.held_out = self.make_memory(round(self.validation * self.memory))
        self.exemplars = self.make_memory(self.memory - self.held_out.slots)
        self.corrections = nn.ParameterList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.corrections.append(nn.Parameter(torch.zeros(2), requires_grad=False))  # log α and β

    def train_on(self, task: Task) -> None:
        teacher = self.teacher()
        self.grow(task.spec)
        needed = self.quota(self.held_out) * len(task.labels) / task.size
        train, held = divide(task, min(needed, self.validation))
        self.rehearse(train, teacher)
        self.remember(train, self.exemplars)
        self.remember(held, self.held_out)
        if task.index:
            self.fit_correction()

    def loss(self, logits: Tensor, y: Tensor, then: Tensor | None) -> Tensor:
        """Stage 1, equation 3."""
        logits = self.corrected(logits)
        if then is None:
            return F.cross_entropy(logits, y)
        old = 1 - len(self.specs[-1].labels) / self.classes()
        kept = divergence(self.corrected(then), logits[:, : then.shape[1]], self.temperature)
        return (1 - old) * F.cross_entropy(logits, y) + old * kept

    def fit_correction(self) -> None:
        """Stage 2, equation 5: the newest task's α and β, with all else frozen."""
        with evaluating(self):
            batches = self.stored(self.held_out)
            logits = torch.cat([self.net(batch.x, None) for batch in batches])
        y = torch.cat([batch.y for batch in batches])
        balance = 1 / y.bincount(minlength=logits.shape[1]).clamp(min=1)
        correction = self.corrections[-1].requires_grad_()
        solver = torch.optim.LBFGS([correction], max_iter=100, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            solver.zero_grad()
            loss = F.cross_entropy(self.corrected(logits), y, balance)
            loss = loss + self.correction_decay * correction.square().sum()
            loss.backward()
            return loss

        solver.step(objective)
        correction.requires_grad_(False)

    def corrected(self, logits: Tensor) -> Tensor:
        """Equation 4: each class's logit under the α and β of the task that brought it."""
        pieces, start = [], 0
        for spec, (log_scale, shift) in zip(self.specs, self.corrections, strict=True):
            end = max(start, max(spec.outputs) + 1)
            pieces.append(log_scale.exp() * logits[:, start:end] + shift)
            start = end
        return torch.cat(pieces, 1)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        return self.corrected(self.net(x, None).float())
