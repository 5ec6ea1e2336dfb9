"""iCaRL with the task known, as adapted for GEM (Lopez-Paz and Ranzato, NeurIPS 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.base import Learner
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.soft_labels import distillation, label_all
from clnb.learners.parts.tensor_step import tensor_step
from clnb.memories import Herding
from clnb.models import evaluating
from clnb.settings import Repeats, Size, Slots, Strength


class ICaRLTask(Learner):
    """Distil on herded exemplars, and answer with the nearest class mean.

    When a task ends, herding picks the exemplars whose mean output is nearest each class's. Later
    tasks keep the network's answers on them. A test image takes the class, among its task's,
    whose exemplars' mean output is nearest its own. Herding reads the task a second time, which
    its records show.

    Citation: Rebuffi et al., iCaRL: Incremental Classifier and Representation Learning, CVPR
    2017, in the form of Lopez-Paz and Ranzato, NeurIPS 2017.

    Departures: the memory keeps to its budget, which GEM's code exceeds. The earlier tasks share
    one replay batch of fixed size, where that code has a term for each. Until a task has ended,
    its logits stand in for the distances.

    Defaults: searched on the tuning tasks of permuted MNIST and, at 10% of the data, Split CIFAR.
    Other benchmarks are untuned.
    """

    name = "icarl_task"
    scenarios = ("task",)
    revisits = True
    search_space = {"strength": Around(10)}
    defaults = {"permuted_mnist": {"lr": 0.1}, "split_cifar100": {"lr": 0.01}}

    memory: Slots = 50
    """The exemplars that each task adds, or their total with `fixed_memory`."""
    fixed_memory: bool = False
    """Whether `memory` is the total, so that old classes' lists get shorter."""
    replay_batch: Size = 40
    """Stored samples replayed in a step."""
    updates: Repeats = 1
    """Steps on each new batch."""
    strength: Strength = 1
    """λ of the distillation term."""

    def build(self) -> None:
        super().build()
        self.exemplars = Herding(
            self.memory, self.rng, self.protocol.augmentation, self.fixed_memory
        )

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.exemplars.grow()

    def observe(self, batch: Batch) -> Tensor:
        for _ in range(self.updates):
            loss = self.update(batch, self.exemplars.sample(self.replay_batch))
        return loss

    @tensor_step
    def update(self, new: Batch, old: Batch | None) -> Tensor:
        """One step on CE(new) + λ KL(stored ‖ current) on `old`."""
        if old is None:
            return self.step(F.cross_entropy(self(new.x, new.tasks), new.y))
        logits, replayed = self.together(new, old)
        kept = distillation(replayed, old.soft, temperature=1)
        return self.step(F.cross_entropy(logits, new.y) + self.strength * kept)

    def end_task(self, task: Task) -> None:
        with evaluating(self):
            self.exemplars.select(task.plain(), lambda batch: self.outputs(batch.x, task.index))
        logits = label_all(self, self.exemplars, temperature=1)
        y, tasks = self.exemplars.get_buffer("y"), self.exemplars.get_buffer("tasks")
        for spec in self.specs:
            mine = tasks[: len(logits)] == spec.index
            own, labels = logits[mine][:, spec.outputs], y[: len(logits)][mine]
            means = torch.stack([own[labels == label].mean(0) for label in spec.outputs])
            # A class with no training image has no mean, and is never the nearest.
            self.register_buffer(f"means_{spec.index}", means.nan_to_num(1e6))

    def outputs(self, x: Tensor, task: int) -> Tensor:
        """The logits of a task's classes, which are this method's features."""
        return super().scores(x, task)

    def scores(self, x: Tensor, task: int) -> Tensor:
        outputs, means = self.outputs(x, task), getattr(self, f"means_{task}", None)
        if means is None:
            return outputs
        return -torch.cdist(outputs, means, compute_mode="donot_use_mm_for_euclid_dist").square()
