"""Random path selection (Rajasegaran, Hayat, Khan, Khan and Shao, NeurIPS 2019)."""

from copy import deepcopy
from dataclasses import replace
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Task, TaskSpec
from clnb.learners.parts.rehearsal import Rehearsal
from clnb.learners.parts.validation import accuracy, divide
from clnb.models import Frozen
from clnb.models.paths import Paths
from clnb.settings import Count, Rate, Repeats, Share, Strength


class RPSNet(Rehearsal):
    """Try random paths through parallel modules, and add the best to the old.

    Each stage of a ResNet has several modules, and a path takes one a stage. Every few tasks the
    paths so far are frozen, random new ones are tried, and the best joins them: the outputs of
    all their modules are summed. Training replays exemplars and distils the previous network,
    more strongly with each task. It does not need the task to answer.

    Citation: Rajasegaran, Hayat, Khan, Khan and Shao, Random Path Selection for Continual
    Learning, NeurIPS 2019.

    Departures: paths are scored on held-out training images of the new classes, where the
    authors' code uses the test set, and the best is trained again on all the data. As in that
    code, paths switch on a fixed schedule and are not weighted, and distillation covers the new
    classes too, with the one-hot label for their logits. That code's head also has the classes to
    come, and its skip connections never freeze. The network is narrow unless
    ``backbone=resnet18``, and modules that no path has named are not stored. Exemplars are kept as
    in `icarl`. The authors have ``fixed_memory=true memory=2000``, which serves the first tasks
    better when the task is unknown.

    Defaults: the CIFAR settings are the authors', on the benchmark's schedule, and untuned here.
    """

    name = "rpsnet"
    backbones = ("resnet18_slim", "resnet18", "resnet32")
    backbone = "resnet18_slim"
    defaults = {
        "split_digits": {"stem": "imagenet"},
        "cifar100_10": {"trials": 8, "trial_epochs": 100},
    }

    optimiser = "adam"
    lr = 1e-3
    momentum = 0.9
    weight_decay = 0.0
    strength: Strength = 2.5
    """γ: after the first J + 1 tasks, distillation weighs γ more with each task."""
    temperature: Rate = 2
    """τ: how much the old classes' answers are softened."""
    parallel: Annotated[Count, Field(le=1_000)] = 8
    """M, the modules of a stage."""
    switch_every: Count = 2
    """J, the tasks that a path trains on."""
    trials: Repeats = 2
    """N, the paths tried at each switch."""
    trial_epochs: Count = 1
    """The epochs of a trial, up to the task's own."""
    validation: Share = 0.1
    """The share of the training data that scores the trials."""

    def build(self) -> None:
        super().build()
        self.net.backbone.stages = nn.ModuleList([Paths(self.net.backbone)])

    @property
    def paths(self) -> Paths:
        """The part of the network that holds the modules."""
        return self.net.backbone.stages[0]

    def switches(self, task: int) -> bool:
        """Whether a task gets a new path. All first paths are alike, so that one is not sought."""
        return task > 0 and task % self.switch_every == 0

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        if self.switches(spec.index):
            self.paths.add(self.make_backbone())

    def train_on(self, task: Task) -> None:
        teacher = self.teacher()
        self.grow(task.spec)
        if self.switches(task.index):
            self.take_path(self.search(task, teacher))
        self.rehearse(task, teacher)
        self.remember(task, self.exemplars)

    def search(self, task: Task, teacher: Frozen | None) -> int:
        """The trial whose path scores best. The network is left as it was."""
        train, held = divide(task, self.validation)
        start, scores = self.net, []
        for trial in range(self.trials):
            self.net = deepcopy(start)
            self.take_path(trial)
            self.rehearse(replace(train, epochs=min(self.trial_epochs, task.epochs)), teacher)
            scores.append(accuracy(self, held))
        self.net = start
        return scores.index(max(scores))

    def take_path(self, trial: int) -> None:
        """Draw a trial's path and its new modules' weights, the same each time."""
        self.reseed("path", len(self.specs), trial)
        self.paths.choose(self.rng.integers(self.parallel, size=len(self.paths.paths[0])).tolist())

    def loss(self, logits: Tensor, y: Tensor, then: Tensor | None) -> Tensor:
        """CE + φ distillation, which counts only the classes that fell short of their target."""
        loss = F.cross_entropy(logits, y)
        if then is None:
            return loss
        late = len(self.specs) - 1 - self.switch_every
        weight = self.strength * late if late > 0 else 1.0
        # The new classes take part, so that distillation also weighs them against the old.
        target = torch.cat([then, F.one_hot(y, logits.shape[1])[:, then.shape[1] :]], 1)
        log_target, log_now = ((z / self.temperature).log_softmax(1) for z in (target, logits))
        terms = F.kl_div(log_now, log_target, reduction="none", log_target=True)
        return loss + weight * terms.relu().sum(1).mean()
