"""CCLL's promises, with nobody to say which task an image is from."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from clnb.data import Batch, Task, TaskSpec
from clnb.errors import InputError
from clnb.learners.parts.from_scratch import FromScratch
from clnb.learners.parts.optimisers import Optimiser
from clnb.learners.parts.questions import MainDirections, Question, in_turn
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.tensor_step import tensor_step
from clnb.models import calibrate, evaluating
from clnb.models.heads import MASKED
from clnb.models.low_rank import correct
from clnb.models.stacked import add_on_top, stack
from clnb.settings import Count, Rate, Strength, Width

SMOOTHING = 0.1  # of the labels: it gives every head's logits about the same size


class CCLLInfer(FromScratch):
    """A frozen base, corrections for each task, and questions that find the task.

    It keeps CCLL's promises: no stored image, and answers for a known task that never change.
    Earlier networks are frozen, so a new task's images can go through all of them. Each task then
    has a linear discriminant that answers "this task, or a later one?". An image's score for a
    class is the log probability that the questions lead to it, plus its own head's logit.

    Citation: this project's own, on Singh et al., NeurIPS 2020. Rotations as classes follow CLOM
    (Kim et al., CVPR Workshops 2022).

    Departures: it has no paper. An answer without the task costs a pass for each task, and four
    with `rotations`. Until a task has ended, the heads alone answer.

    Defaults: compared on held-out training images of `cifar100_10`, with 20 epochs and one seed;
    its chapter shows which. The rate for `split_digits` is from held-out digits. Other benchmarks
    are untuned.
    """

    name = "ccll_infer"
    search_space = {"temperature": Around(3)}
    defaults = {
        "cifar100_10": {"rotations": True, "first_epochs": 3, "distortion": 0.5},
        "svhn": {"rotations": False},  # a 6 turned round is a 9
        "split_digits": {"lr": 0.001},
    }

    lr = 0.005
    schedule = "one_cycle"
    momentum = 0.9
    weight_decay = 0.05

    optimiser: Optimiser = "adamw"
    """With Adam or AdamW, `momentum` is β₁."""
    rank: Width = 20
    """Of each task's correction of a layer."""
    stacked: bool = True
    """Whether a task's corrections lie on top of all earlier ones, or replace the last task's."""
    rotations: bool = False
    """Whether each quarter turn of a class is a class too. An answer then sees all four."""
    directions: Width = 384
    """What the questions read of each network's features."""
    joined: Count = 4
    """The most networks that a question reads: its task's, and those just before. Each question
    keeps 4 × (joined × directions)² bytes."""
    roundness: Rate = 0.25
    """The variance that a question adds in every direction, as a multiple of the mean variance
    times its features over its samples."""
    temperature: Rate = 4
    """How much the questions' answers are softened."""
    head_weight: Strength = 1
    """The weight of the heads' logits beside them."""

    places: Tensor

    def build(self) -> None:
        shape = self.protocol.shape
        if self.rotations and (len(shape) != 3 or shape[1] != shape[2]):
            raise InputError(f"rotations=true is for square images, and these are {list(shape)}.")
        self.turns = 4 if self.rotations else 1
        network = calibrate(self.make_backbone(), spatial=False, channel=False, dense=True)
        network = correct(network, self.rank, dense=True)
        self.net = stack(network) if self.stacked else network
        self.heads = nn.ModuleList()
        self.projections: Any = nn.ModuleList()
        self.questions: Any = nn.ModuleList()

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        width, classes = self.net.network.width, len(spec.outputs)
        if spec.index:
            add_on_top(self.net)
        self.heads.requires_grad_(False).append(nn.Linear(width, self.turns * classes))
        count = max(1, min(width, self.directions // self.turns))
        self.projections.append(MainDirections(width, count))
        read = min(self.joined, len(self.specs)) * self.turns * count
        self.questions.append(Question(read, classes, self.roundness))
        for question in self.questions:
            question.grow(len(question.counts) + classes)
        places = torch.zeros(max(spec.outputs) + 1, dtype=torch.int64)
        places[spec.outputs] = torch.arange(classes)
        self.register_buffer("places", places, persistent=False)

    @tensor_step
    def update(self, batch: Batch) -> Tensor:
        """Cross-entropy on the newest task: no replay and no distillation."""
        batch = self.turned(batch)
        with self.runtime.autocast():
            features = self.net(batch.x)
        return self.step(self.loss(features.float(), batch))

    def turned(self, batch: Batch) -> Batch:
        """A quarter of the batch at each turn, labelled by its place in the newest head."""
        classes, y = len(self.specs[-1].outputs), self.places[batch.y]
        images = [_turn(part, k) for k, part in enumerate(batch.x.tensor_split(self.turns))]
        labels = [part + k * classes for k, part in enumerate(y.tensor_split(self.turns))]
        return batch.replace(x=torch.cat(images), y=torch.cat(labels))

    def loss(self, features: Tensor, batch: Batch) -> Tensor:
        """The newest head's cross-entropy."""
        return F.cross_entropy(self.heads[-1](features), batch.y, label_smoothing=SMOOTHING)

    def end_task(self, task: Task) -> None:
        """Show the task's images to every network, and count them in every question."""
        with evaluating(self):
            y = torch.cat([self.places[batch.y] for batch in task.plain()])
            seen = []
            for number, project in enumerate(self.projections):
                features = torch.cat([self.features(batch.x, number) for batch in task.plain()])
                if number == task.index:
                    project.fit(features)
                seen.append(project(features))
                question = self.questions[number]
                question.add(self.join(seen), y + len(question.counts) - len(task.labels))

    def prepare_to_answer(self) -> None:
        for question in self.questions:
            question.solve()

    def features(self, x: Tensor, task: int) -> Tensor:
        """One task's features of each turn of the images: `[B, turns, width]`."""
        with self.runtime.autocast():
            features = self.net(torch.cat([_turn(x, k) for k in range(self.turns)]), task)
        return torch.stack(features.float().chunk(self.turns), 1)

    def join(self, seen: Sequence[Tensor]) -> Tensor:
        """What a question reads, from the projected features of the networks up to its own."""
        return torch.cat(list(seen[-self.joined :]), 1)

    def head_scores(self, features: Tensor, task: int) -> Tensor:
        """Each class's logit at the true turn, over the mean logit. The turns are averaged."""
        logits = self.heads[task](features)
        logits = (logits - logits.mean(2, keepdim=True)).unflatten(2, (self.turns, -1))
        return logits.diagonal(dim1=1, dim2=2).mean(2)

    def scores(self, x: Tensor, task: int) -> Tensor:
        return self.head_scores(self.features(x, task), task)

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        heads, seen, logits = [], [], []
        for number, question in enumerate(self.questions):
            features = self.features(x, number)
            heads.append(self.head_scores(features, number))
            seen.append(self.projections[number](features))
            logits.append(question(self.join(seen)) / self.temperature)
        head = torch.cat(heads, 1)
        asked = in_turn(logits, [question.own for question in self.questions])
        both = asked + self.head_weight * head if self.questions[-1].counts.any() else head
        return {"task_unknown": both, "head": head, "questions": asked}

    def forward(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        """A class that is in several tasks gets the best of its scores."""
        with torch.autocast(x.device.type, enabled=False):
            scores = self.scores_without_task(x)["task_unknown"]
        outputs = [output for spec in self.specs for output in spec.outputs]
        places = torch.tensor(outputs, device=x.device).expand_as(scores)
        logits = scores.new_full((len(x), max(outputs) + 1), MASKED)
        return logits.scatter_reduce(1, places, scores, "amax")


def _turn(x: Tensor, quarters: int) -> Tensor:
    return x.rot90(quarters, (2, 3)) if quarters else x
