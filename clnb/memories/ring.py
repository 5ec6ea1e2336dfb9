"""A ring buffer for each task (Lopez-Paz and Ranzato, 2017)."""

import numpy as np

from clnb.data import Batch
from clnb.memories.memory import Memory


class Ring(Memory):
    """Keeps the last `slots` samples of each task."""

    @property
    def task(self) -> int:
        """The current task's number."""
        return len(self.starts) - 1

    def grow(self) -> None:
        super().grow()
        self.starts, self.seen = [*self.starts, self.size], 0

    def add(self, batch: Batch) -> None:
        self._check_grown()
        kept = min(len(batch), self.slots)
        self.seen += len(batch)
        if kept:
            rows = self.starts[-1] + np.arange(self.seen - kept, self.seen) % self.slots
            self.write(rows, batch if kept == len(batch) else batch[-kept:])
            self.size = self.starts[-1] + min(self.seen, self.slots)

    def rows(self, task: int) -> np.ndarray:
        """The rows that hold a task's samples."""
        return np.arange(self.starts[task], [*self.starts[1:], self.size][task])

    def sample_earlier(self, count: int) -> Batch | None:
        """Up to `count` samples of the tasks before the current one."""
        self._check_grown()
        return self.sample(count, among=self.starts[-1])
