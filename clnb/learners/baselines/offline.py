"""Offline, or joint, training: the upper reference."""

import torch
from torch import Tensor

from clnb.data import Batch, Samples, Task
from clnb.learners.baselines.finetune import Finetune
from clnb.settings import Repeats


class Offline(Finetune):
    """Keep every task's data, and train on all of it together at the end.

    This is ordinary multi-task training, each sample on its own task's head. It is not continual
    learning: the matrix has only its last row, so forgetting and learning accuracy are undefined.
    A few passes do not make it a true ceiling. All the images must fit in memory twice.

    Citation: the upper reference of both CTN's and CCLL's papers.

    Departures: it makes the three passes of CTN's text, where CTN's code makes two.

    Defaults: the rate was searched on the tuning tasks of permuted MNIST and, at 10% of the data,
    Split CIFAR. Other benchmarks are untuned.
    """

    name = "offline"
    revisits = True
    joint = True
    defaults = {"epochs": {"passes": 1}}

    passes: Repeats = 3
    """Passes over all the data for each of the benchmark's `epochs`."""

    images: Tensor
    labels: Tensor
    tasks: Tensor

    def build(self) -> None:
        super().build()
        self.register_buffer("images", torch.empty(0, *self.protocol.shape, dtype=torch.uint8))
        self.register_buffer("labels", torch.empty(0, dtype=torch.int64))
        self.register_buffer("tasks", torch.empty(0, dtype=torch.int64))

    def train_on(self, task: Task) -> None:
        self.grow(task.spec)
        self.runtime.place(self)
        parts = [(batch.raw, batch.y, batch.tasks) for batch in task.plain()]
        fields = zip((self.images, self.labels, self.tasks), *parts, strict=True)
        self.images, self.labels, self.tasks = (torch.cat([p for p in f if len(p)]) for f in fields)
        self.epochs_and_batch = (self.passes * task.epochs, task.batch_size)

    def finish(self) -> None:
        # A stream has one task's number, so this one's labels are rows, looked up batch by batch.
        rows = Samples(self.images, torch.arange(len(self.images), device=self.images.device))
        union = Task(
            self.specs[-1], rows, *self.epochs_and_batch, self.protocol.augmentation, self.seed
        )

        def observe(batch: Batch) -> Tensor:
            return self.observe(
                Batch(batch.x, self.labels[batch.y], self.tasks[batch.y], batch.raw)
            )

        self.begin_task(union)
        self.fit(union, observe, trains=self)
