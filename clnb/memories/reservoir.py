"""Reservoir sampling (Vitter, 1985), in a memory that grows."""

import heapq
from typing import Any

import numpy as np

from clnb.data import Augmentation, Batch
from clnb.data.batch import rows_on
from clnb.memories.memory import Memory


class Reservoir(Memory):
    """Keeps a random sample of the whole stream, in `slots` slots for each task so far.

    Vitter's rule is fair only at one size: it would leave a new task's slots to its first arrivals.
    So once the memory has grown, each sample draws a ticket, and the highest tickets stay. Tasks
    of equal size then keep about equal shares. What was dropped cannot return, so a task that is
    much larger than later ones keeps less than its share.
    """

    def __init__(
        self, slots: int, rng: np.random.Generator, augmentation: Augmentation | None = None
    ) -> None:
        super().__init__(slots, rng, augmentation)
        self.tickets: list[tuple[float, int]] = []  # a heap of (ticket, row)

    def add(self, batch: Batch) -> None:
        self._check_grown()
        grown = self.capacity > self.slots
        if grown and len(self.tickets) < self.size:
            self._issue_tickets()
        winners: dict[int, int] = {}  # row → sample; the later of two samples takes the row
        for sample in range(len(batch)):
            self.seen += 1
            if (row := self._row_by_ticket() if grown else self._row_by_vitter()) is not None:
                winners[row] = sample
                self.size = max(self.size, row + 1)
        if winners:
            chosen = rows_on(batch.y.device, np.array(list(winners.values())))
            self.write(np.array(list(winners)), batch[chosen])

    def _row_by_vitter(self) -> int | None:
        row = self.size if self.size < self.capacity else int(self.rng.integers(self.seen))
        return row if row < self.capacity else None

    def _row_by_ticket(self) -> int | None:
        ticket = self.rng.random()
        if self.size < self.capacity:
            heapq.heappush(self.tickets, (ticket, self.size))
            return self.size
        lowest, row = self.tickets[0]
        if ticket <= lowest:
            return None
        heapq.heapreplace(self.tickets, (ticket, row))
        return row

    def _issue_tickets(self) -> None:
        """Give the residents the tickets that they would have drawn: the highest of `seen`."""
        dropped = self.seen - self.size
        best_dropped = self.rng.beta(dropped, self.size + 1) if dropped else 0
        tickets = self.rng.uniform(best_dropped, 1, self.size).tolist()
        self.tickets = sorted(zip(tickets, range(self.size), strict=True))

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {"tickets": list(self.tickets)}
