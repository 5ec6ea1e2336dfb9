"""What `ctn_plus` adds to CTN, and `er_plus` to its control."""

from contextlib import nullcontext
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from clnb.data import Augmentation, Batch, Task
from clnb.learners.base import Learner
from clnb.learners.parts.averaging import WeightAverage
from clnb.learners.parts.optimisers import Optimiser
from clnb.learners.parts.replaying import as_one_batch
from clnb.memories import Memory
from clnb.memories.memory import SAMPLES_A_PASS
from clnb.models import Backbone, evaluating
from clnb.models.backbone import Normalise
from clnb.models.backbones import is_pretrained
from clnb.models.norm import batch_norms
from clnb.settings import Share, Size

# Shifting and mirroring would spoil digits, so only benchmarks of photos have them by default.
PHOTOS = {"shift": 4, "flip": True, "mirror_test": True, "standardise": True}


class Plus(Learner):
    """Ingredients for any replay method, each with a setting that turns it off."""

    defaults = {
        "online": {"lr": 0.03},
        "epochs": {"strength": 10},  # with momentum, cloning at 100 can wreck LeNet
        "split_cifar100": PHOTOS,
        "online_cifar100": {"mirror_test": True},  # the benchmark shifts and mirrors
        "split_mini_imagenet": PHOTOS | {"shift": 10},
        "core50": PHOTOS | {"shift": 10, "lr": 0.01},
    }

    optimiser: Optimiser = "sgd"
    """Asking for Adam brings `lr=0.001` and `momentum=0.9`."""
    average: Share = 0.25
    """A task ends on an average of the weights, over about this share of its steps."""
    fresh_statistics: bool = True
    """Whether batch norm's statistics are measured again on the memory when a task ends."""
    joint_statistics: bool = True
    """Whether new and replayed samples are normalised as one batch."""
    shift: Annotated[Size, Field(le=100_000)] = 0
    """Each step moves each replayed image by up to this many pixels."""
    flip: bool = False
    """Whether each step mirrors half of the replayed images."""
    mirror_test: bool = False
    """Whether an answer averages an image's logits and its mirror's. That doubles its cost."""
    standardise: bool = False
    """Whether pixels become (x - 0.5) / 0.25, where the benchmark does not standardise them."""

    def make_backbone(self) -> Backbone:
        backbone = super().make_backbone()
        if self.standardise and not (self.protocol.mean or is_pretrained(self.backbone)):
            standard, resize = Normalise([0.5], [0.25]), backbone.normalise
            resizes = isinstance(resize, nn.Sequential)
            backbone.normalise = nn.Sequential(resize, standard) if resizes else standard
        return backbone

    def build(self) -> None:
        super().build()
        self.averages = WeightAverage(self.average)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        self.averages.start(self)

    def observe(self, batch: Batch) -> Tensor:
        loss = super().observe(batch)
        self.averages.update(self)
        return loss

    def end_task(self, task: Task) -> None:
        self.averages.copy_to(self)
        if self.fresh_statistics:
            measure_statistics(self, [part for part in self.modules() if isinstance(part, Memory)])
        # With statistics that suit every task, the soft labels can be the answers a test gets.
        with evaluating(self) if self.fresh_statistics else nullcontext():
            super().end_task(task)

    def augmented(self, old: Batch | None) -> Batch | None:
        """A replayed batch, shifted and mirrored afresh. New images are seen too few times."""
        return old and old.replace(x=Augmentation(self.shift, self.flip)(old.x, self.rng))

    def together(self, *batches: Batch) -> list[Tensor]:
        return as_one_batch(self, batches) if self.joint_statistics else super().together(*batches)

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        logits = super().forward(x, tasks)
        if self.training or not self.mirror_test:
            return logits
        return (logits + super().forward(x.flip(3), tasks)) / 2


@torch.no_grad()
def measure_statistics(net: nn.Module, memories: list[Memory]) -> None:
    """Replace batch norm's running statistics by those of all the stored samples."""
    momenta = {layer: layer.momentum for layer in batch_norms(net)}
    if not momenta or sum(map(len, memories)) < 2:
        return
    stored = Batch.join(*(memory.read() for memory in memories if len(memory)))
    passes = -(-len(stored) // SAMPLES_A_PASS)
    for number in range(passes):
        for layer in momenta:
            layer.momentum = 1 / (number + 1)  # every pass counts the same
        part = stored[number::passes]  # and holds every task
        net(part.x, part.tasks)
    for layer, momentum in momenta.items():
        layer.momentum = momentum
