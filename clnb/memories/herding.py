"""Exemplars chosen by herding (Rebuffi, Kolesnikov, Sperl and Lampert, CVPR 2017)."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from clnb.data import Augmentation, Batch
from clnb.errors import InputError
from clnb.memories.memory import Memory


def herd(features: Tensor, count: int) -> Tensor:
    """Up to `count` different rows, each chosen to bring their mean nearest the mean of all."""
    centred = features - features.mean(0)
    lengths, total = centred.square().sum(1), torch.zeros_like(centred[0])
    chosen = torch.empty(min(count, len(features)), dtype=torch.int64, device=features.device)
    for place in range(len(chosen)):
        # ‖total + row‖², without the term that every row shares.
        chosen[place] = row = torch.addmv(lengths, centred, total, alpha=2).argmin()
        total += centred[row]
        lengths[row] = torch.inf
    return chosen


class Herding(Memory):
    """Shares its slots evenly among the classes so far. Call `select` when a task ends.

    Each task adds `slots` slots, unless the memory is `fixed` at `slots` in all. A class that
    returns in a later task counts as a new one. The field `rank` is an exemplar's place in its
    class's order, from 0.
    """

    def __init__(
        self,
        slots: int,
        rng: np.random.Generator,
        augmentation: Augmentation | None = None,
        fixed: bool = False,
    ) -> None:
        super().__init__(slots, rng, augmentation)
        self.fixed = fixed

    def grow(self) -> None:
        if not (self.fixed and self.capacity):
            super().grow()

    @torch.no_grad()
    def select(self, batches: Iterable[Batch], embed: Callable[[Batch], Tensor]) -> None:
        """Herd each class of one task's `batches`, and cut the earlier classes' lists to fit.

        `embed` gives a batch's features. Call this with the network in evaluation mode.
        """
        self._check_grown()
        parts = [(b.raw, b.y, b.tasks, embed(b).float()) for b in batches]
        raw, y, tasks, features = (torch.cat(field) for field in zip(*parts, strict=True))
        members = [(y == label).nonzero()[:, 0] for label in y.unique()]
        ranks = self._fields["rank"][: self.size].cpu().numpy() if self.size else np.zeros(0)
        classes = len(members) + int((ranks == 0).sum())
        if not (quota := self.capacity // classes):
            raise InputError(
                f"Herding needs a slot for each class, and the memory has {self.capacity} for "
                f"{classes} classes. Raise memory."
            )
        kept = np.flatnonzero(ranks < quota)
        if len(kept) < self.size:
            self.write(np.arange(len(kept)), self.read(kept))
        self.size = len(kept)
        for rows in members:
            best = rows[herd(features[rows], quota)]
            rank = torch.arange(len(best), device=best.device)
            chosen = Batch(raw[best], y[best], tasks[best], rank=rank)
            self.write(self.size + np.arange(len(best)), chosen)
            self.size += len(best)
