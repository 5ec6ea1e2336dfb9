"""Bilevel Continual Learning (Pham, Sahoo, Liu and Hoi, arXiv 2007.15553, 2020)."""

from torch import Tensor

from clnb.data import Batch, Task, TaskSpec
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.replaying import Replaying
from clnb.learners.parts.reptile import reptile
from clnb.learners.parts.soft_labels import cloned_replay, label_task
from clnb.learners.parts.tensor_step import tensor_step
from clnb.memories import DualMemory
from clnb.settings import Count, Rate, Repeats, Share, Size, Strength


class BCL(Replaying):
    """Replay, look ahead on a held-out memory, and keep a share of the move.

    CTN's predecessor. It has the same two memories and cloning term, and no controller: after
    its inner steps it takes one step on the held-out memory, and Reptile's interpolation stands
    in for the gradient of the bilevel problem.

    Citation: Pham et al., Bilevel Continual Learning, arXiv 2007.15553, 2020.

    Departures: gradients are cleared between steps. The released code adds them up, so it moves
    further at the same rates. A sample that leaves the held-out memory is dropped, where the code
    trains on it, and the held-out step takes a sample of fixed size.

    Defaults: τ and λ are the authors'; the rates and steps were searched on permuted MNIST's
    tuning tasks, and Split CIFAR's rate on its own at 10% of the data. The rest is untuned.
    """

    name = "bcl"
    search_space = {"strength": Around(10)}
    defaults = {
        "online": {"lr": 0.1},
        "split_cifar100": {"lr": 0.03},
        "epochs": {"updates": 1, "inner_steps": 1, "semantic_batch": 32, "meta_lr": 0.5},
    }

    semantic_share: Share = 0.2
    """The share of the slots that is held out."""
    replay_batch: Size = 40
    """Stored samples replayed in a step."""
    semantic_batch: Count = 64
    """Held-out samples in a look-ahead step."""
    updates: Repeats = 4
    """Inner steps a batch. The look-ahead follows every `inner_steps` of them, and the last."""
    inner_steps: Count = 2
    """Inner steps between two look-ahead steps."""
    meta_lr: Share = 0.3
    """β: the share of the move that is kept."""
    strength: Strength = 100
    """λ of the cloning term."""
    temperature: Rate = 5
    """τ: how much the stored answers are softened."""

    def build(self) -> None:
        super().build()
        self.memories = DualMemory(self.memory, self.semantic_share, self.rng, make=self.new_memory)

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        self.memories.grow()

    def observe(self, batch: Batch) -> Tensor:
        new, loss = self.memories.add(batch), batch.x.new_zeros(())
        for done in range(0, self.updates, self.inner_steps):
            with reptile(self.net, self.meta_lr):
                steps = min(self.inner_steps, self.updates - done) if len(new) else 0
                for view in self.views(new, steps):
                    old = self.memories.episodic.sample_earlier(self.replay_batch)
                    loss = self.update(view, old)
                if held := self.memories.semantic.sample(self.semantic_batch):
                    self.update(held, None)
        return loss

    @tensor_step
    def update(self, new: Batch, old: Batch | None) -> Tensor:
        """One SGD step on a batch, and on a replayed one with its soft labels."""
        return self.step(cloned_replay(self, new, old, self.strength, self.temperature))

    def end_task(self, task: Task) -> None:
        label_task(self, self.memories.episodic, task.index, self.temperature)
