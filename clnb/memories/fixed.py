"""A memory whose size does not grow with the tasks, under one of three write rules."""

from copy import deepcopy
from typing import Any, Literal

import numpy as np

from clnb.data import Augmentation, Batch
from clnb.data.batch import rows_on
from clnb.memories.memory import Memory

WriteRule = Literal["reservoir", "balanced", "ring"]
Class = tuple[int, int]


class Fixed(Memory):
    """`slots` slots in all. Once they are full, the `rule` says which sample a new one replaces.

    `reservoir` keeps a fair sample of the stream (Vitter, 1985). `balanced` gives the classes equal
    shares, each a fair sample of its class (Chrysakis and Moens, 2020). `ring` gives equal shares
    too, and keeps each class's latest samples (Chaudhry et al., 2019).

    Args:
        shared_head: whether a label means the same class in every task.
        boundaries: whether `grow` marks the tasks. If not, every sample counts as earlier.
    """

    def __init__(
        self,
        slots: int,
        rng: np.random.Generator,
        augmentation: Augmentation | None = None,
        rule: WriteRule = "reservoir",
        shared_head: bool = True,
        boundaries: bool = True,
    ) -> None:
        super().__init__(slots, rng, augmentation)
        self.rule, self.shared_head, self.boundaries = rule, shared_head, boundaries
        self.capacity, self.task = slots, -1
        self.owners: list[int] = []  # each row's task
        self.members: dict[Class, list[int]] = {}  # each class's rows, oldest first
        self.offered: dict[Class, int] = {}

    def grow(self) -> None:
        """Note that a task begins. No slot is added."""
        self.task += 1

    def add(self, batch: Batch) -> None:
        winners: dict[int, int] = {}  # row → sample; the later of two samples takes the row
        labels = [0] * len(batch) if self.rule == "reservoir" else batch.y.tolist()
        for sample, label in enumerate(labels if self.slots else ()):
            self.seen += 1
            kind = (0 if self.shared_head else self.task, label)
            row = self._row_in_reservoir() if self.rule == "reservoir" else self._row_of(kind)
            if row is not None:
                winners[row], self.size = sample, max(self.size, row + 1)
                self.owners[row : row + 1] = [self.task]
        if winners:
            chosen = rows_on(batch.y.device, np.array(list(winners.values())))
            self.write(np.array(list(winners)), batch[chosen])

    def _row_in_reservoir(self) -> int | None:
        row = self.size if self.size < self.slots else int(self.rng.integers(self.seen))
        return row if row < self.slots else None

    def _row_of(self, kind: Class) -> int | None:
        own = self.members.setdefault(kind, [])
        self.offered[kind] = self.offered.get(kind, 0) + 1
        largest = max(self.members.values(), key=len)
        # One slot fewer is as even as shares can be, and taking it would only swap the two.
        giver = largest if len(largest) > len(own) + 1 or not own else own
        if self.size < self.slots:
            row = self.size
        elif self.rule == "ring":
            row = giver.pop(0)
        elif giver is not own or self.rng.integers(self.offered[kind]) < len(own):
            row = giver.pop(self.rng.integers(len(giver)))
        else:
            return None
        own.append(row)
        return row

    def rows(self, task: int) -> np.ndarray:
        """The rows that hold a task's samples."""
        return np.flatnonzero(np.array(self.owners) == task)

    def sample_earlier(self, count: int) -> Batch | None:
        """Up to `count` samples of the tasks before the current one."""
        rows = np.flatnonzero(np.array(self.owners) < self.task + (not self.boundaries))
        if not (count and len(rows)):
            return None
        return self.read(self.rng.choice(rows, min(count, len(rows)), replace=False), augment=True)

    def get_extra_state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("task", "owners", "members", "offered")}
        return super().get_extra_state() | deepcopy(own)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(deepcopy(state))
