"""The control for CTN: all of its training, and none of its controller."""

from torch import Tensor

from clnb.data import Batch, Task
from clnb.learners.parts.ranges import Around
from clnb.learners.parts.soft_labels import cloned_replay, label_task
from clnb.learners.replay.er import ER
from clnb.settings import Rate, Repeats, Size, Strength


class ERDistill(ER):
    """Experience replay with CTN's steps, replay batch and cloning term.

    In CTN's paper, CTN replays 160 samples for each batch where ER replays 30, and only CTN
    distils. This gives ER the same, so what is left between the two is the controller and its
    semantic memory.

    Citation: none of its own. It is the inner step of Pham et al., Contextual Transformation
    Networks for Online Continual Learning, ICLR 2021, with no controller.

    Departures: with nothing to hold out, it trains on every sample and replays from every slot.

    Defaults: CTN's on every benchmark, so that the comparison is like for like.
    """

    name = "er_distill"
    search_space = {"strength": Around(10)}
    defaults = {
        "online": {"lr": 0.01},
        "epochs": {"updates": 1, "strength": 10},
        "permuted_mnist": {"lr": 0.03},
        "core50": {"lr": 0.003, "replay_batch": 32, "strength": 10, "updates": 2},
    }

    replay_batch: Size = 40
    updates: Repeats = 4
    strength: Strength = 100
    """λ of the cloning term."""
    temperature: Rate = 5
    """τ: how much the stored answers are softened."""

    def recall(self, count: int) -> Batch | None:
        """Only the tasks that have ended have soft labels."""
        return self.episodic.sample_earlier(count) if self.strength else super().recall(count)

    def loss(self, new: Batch, old: Batch | None) -> Tensor:
        return cloned_replay(self, new, old, self.strength, self.temperature)

    def end_task(self, task: Task) -> None:
        label_task(self, self.episodic, task.index, self.temperature)
