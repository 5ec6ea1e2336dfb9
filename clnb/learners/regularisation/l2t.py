"""L2 transfer, a baseline of Yoon, Kim, Yang and Hwang (ICLR 2020)."""

from torch import Tensor

from clnb.data import Batch, Task
from clnb.errors import InputError
from clnb.learners.baselines.finetune import Finetune
from clnb.learners.parts.penalty import QuadraticPenalty, trainable
from clnb.settings import Strength


class L2T(Finetune):
    """Hold every weight equally near where the previous task left it.

    The loss adds λ ‖θ − θ*‖², where θ* are the weights at the task's start. It is EWC with no
    idea of which weights matter. A new head, or a shared head's new rows, are free.

    Citation: Yoon, Kim, Yang and Hwang, Scalable and Order-robust Continual Learning with
    Additive Parameter Decomposition, ICLR 2020, where it is a baseline.

    Departures: none are known; that paper's code does not include it.

    Defaults: λ was chosen on held-out digits. The CIFAR settings are untuned.
    """

    name = "l2t"
    defaults = {"permuted_mnist": {"strength": 0.1}}

    strength: Strength = 1
    """λ."""

    def build(self) -> None:
        if self.lr * self.strength >= 1 + self.momentum:
            raise InputError(
                f"With strength={self.strength:g} and lr={self.lr:g}, each step would overshoot "
                f"further. Keep their product under {1 + self.momentum:g}."
            )
        super().build()
        self.penalty = QuadraticPenalty()

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if task.index:
            held = self.held_weights()
            self.penalty.move(held, {name: weight.new_ones(()) for name, weight in held.items()})

    def loss(self, batch: Batch) -> Tensor:
        if len(self.specs) == 1:
            return super().loss(batch)
        return super().loss(batch) + 2 * self.strength * self.penalty(self.held_weights())

    def end_task(self, task: Task) -> None:
        self.penalty = QuadraticPenalty()  # the next anchor is the network itself

    def held_weights(self) -> dict[str, Tensor]:
        """The weights that the new task shares with earlier ones."""
        held = trainable(self.net.backbone)
        if self.protocol.shared_head:
            known = max(max(spec.outputs) for spec in self.specs[:-1]) + 1
            held |= {name: rows[:, :known] for name, rows in trainable(self.net.heads).items()}
        return held
