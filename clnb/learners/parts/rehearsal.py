"""What iCaRL, BiC and RPSNet share: a growing head, exemplars, and the last network as teacher."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.errors import InputError
from clnb.learners.base import Learner
from clnb.memories.herding import Herding
from clnb.models import Frozen, evaluating
from clnb.settings import Slots


class Rehearsal(Learner):
    """Train on the new classes together with exemplars of the old. A subclass gives `loss`."""

    revisits = True
    scenarios = ("class",)
    defaults = {
        "split_digits": {"memory": 50},
        "cifar100_20": {"memory": 400},
        "cifar100_50": {"memory": 1000},
        "ms_celeb_10k": {"memory": 10_000},
    }

    memory: Slots = 200
    """Slots for exemplars that each task adds. All classes so far share them evenly."""
    fixed_memory: bool = False
    """Whether `memory` is the number of slots in all, so that old classes' lists get shorter."""

    def build(self) -> None:
        super().build()
        self.exemplars = self.make_memory(self.memory)

    def make_memory(self, slots: int) -> Herding:
        """A memory that `grow` gives room and `remember` fills."""
        return Herding(slots, self.rng, self.protocol.augmentation, self.fixed_memory)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        for store in self.children():
            if isinstance(store, Herding):
                store.grow()
                if not self.quota(store):  # better now than after the task's training
                    raise InputError(
                        f"With memory={self.memory}, {type(self).__name__} is left with "
                        f"{store.capacity} slots for {self.classes()} classes. Raise memory."
                    )

    def train_on(self, task: Task) -> None:
        teacher = self.teacher()
        self.grow(task.spec)
        self.rehearse(task, teacher)
        self.remember(task, self.exemplars)
        self.end_task(task)

    def teacher(self) -> Frozen | None:
        """A copy of the network as it is, if it has learned anything."""
        return Frozen(self.net) if self.specs else None

    def rehearse(self, task: Task, teacher: Frozen | None) -> None:
        """Train on the task and the exemplars, each about once an epoch."""

        def observe(batch: Batch) -> Tensor:
            share = len(self.exemplars) / task.size
            if old := self.exemplars.sample(max(1, round(share * len(batch)))):
                batch = Batch.join(batch, old)
            with self.runtime.autocast():
                logits = self.net(batch.x, None).float()
                then = None if teacher is None else teacher(batch.x, None).float()
            return self.step(self.loss(logits, batch.y, then))

        self.begin_task(task)
        self.fit(task, observe, trains=self)

    def loss(self, logits: Tensor, y: Tensor, then: Tensor | None) -> Tensor:
        """The loss, from the logits of all classes and the teacher's logits of the old ones."""
        raise NotImplementedError

    def remember(self, task: Task, store: Herding) -> None:
        """Choose the task's exemplars by herding."""
        with evaluating(self):
            store.select(task.plain(), lambda batch: self.features(batch.x))

    def stored(self, store: Herding) -> list[Batch]:
        """All of a memory's samples, in batches."""
        return [
            store.read(rows) for rows in np.array_split(range(len(store)), len(store) // 256 + 1)
        ]

    def features(self, x: Tensor) -> Tensor:
        """φ(x), at unit length."""
        with self.runtime.autocast():
            return F.normalize(self.net.backbone(x).float())

    def classes(self) -> int:
        """The classes so far. One that returns in a later task counts again."""
        return sum(len(spec.labels) for spec in self.specs)

    def quota(self, store: Herding) -> int:
        """The slots of a memory that each class gets."""
        return store.capacity // self.classes()
