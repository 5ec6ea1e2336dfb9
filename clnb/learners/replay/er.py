"""Experience replay with a ring buffer (Chaudhry et al., arXiv 1902.10486, 2019)."""

import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch, TaskSpec
from clnb.learners.parts.replaying import Replaying
from clnb.learners.parts.tensor_step import tensor_step
from clnb.memories import Fixed
from clnb.settings import Repeats, Size


class ER(Replaying):
    """Experience replay: train on each batch beside samples of earlier tasks.

    A ring keeps the last ``memory`` samples of each task. Each of a batch's ``updates`` steps adds
    the cross-entropy of ``replay_batch`` stored samples, each on its own head.

    Citation: Chaudhry et al., On tiny episodic memories in continual learning, arXiv 1902.10486.

    Departures: as in the CTN paper's code, there is a ring for each task and not for each class,
    and the new and the replayed batch have a mean and batch statistics each. The one-pass settings
    are that paper's; `online_cifar100`'s are those of Soutif-Cormerais et al. (2023), and the
    many-epoch ones are untuned.
    """

    name = "er"
    defaults = {
        "epochs": {"updates": 1, "replay_batch": 32},
        "split_mnist": {"updates": 1, "lr": 0.05},
        "online_cifar100": {"lr": 0.06},
    }

    replay_batch: Size = 10
    """Stored samples replayed in a step."""
    updates: Repeats = 3
    """Steps on each new batch."""

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.episodic.grow()

    def observe(self, batch: Batch) -> Tensor:
        self.episodic.add(batch)
        for new in self.views(batch, self.updates):
            loss = self.update(new, self.recall(self.replay_batch))
        return loss

    def recall(self, count: int) -> Batch | None:
        """Samples to replay: from a ring, earlier tasks'; from a fixed memory, any."""
        fixed = isinstance(self.episodic, Fixed)
        return self.episodic.sample(count) if fixed else self.episodic.sample_earlier(count)

    @tensor_step
    def update(self, new: Batch, old: Batch | None) -> Tensor:
        """One step on the new batch and a replayed one."""
        return self.step(self.loss(new, old))

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        """CE(new) + CE(old)."""
        if old is None:
            return F.cross_entropy(self(new.x, new.tasks), new.y)
        new_logits, old_logits = self.together(new, old)
        return F.cross_entropy(new_logits, new.y) + F.cross_entropy(old_logits, old.y)
