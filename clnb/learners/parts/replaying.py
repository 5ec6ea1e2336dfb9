"""The memory's settings that all replay methods share."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from clnb.data import Batch
from clnb.learners.base import Learner
from clnb.memories import Fixed, Memory, Ring
from clnb.memories.fixed import WriteRule
from clnb.models.backbones import MLPS
from clnb.settings import Slots


class Replaying(Learner):
    """A learner with a memory of past samples. `new_memory` makes the one that was asked for."""

    defaults = {"online_cifar100": {"joint_statistics": True, "fresh_views": True}}

    memory: Slots = 50
    """The samples that are kept of each task, or in all with `fixed_memory`."""
    fixed_memory: bool = False
    """Whether `memory` is the total, however many tasks come."""
    write_rule: WriteRule | None = None
    """What a fixed memory keeps: a fair sample of the stream (`reservoir`, or `None`), a fair
    sample of each class (`balanced`), or each class's latest samples (`ring`)."""
    joint_statistics: bool = False
    """Whether batch norm treats new and replayed samples as one batch."""
    fresh_views: bool = False
    """Whether each of a batch's `updates` augments it anew."""

    @classmethod
    def _idle_settings(cls, settings: Mapping[str, Any]) -> dict[str, bool]:
        return super()._idle_settings(settings) | {
            "joint_statistics": settings["backbone"] in [*MLPS, "lenet"],  # they have no batch norm
            "fresh_views": settings.get("updates") == 1,
        }

    def new_memory(self, slots: int, growing: type[Memory] = Ring) -> Any:
        """A memory of `slots` in all, or else the method's `growing` kind with `slots` a task."""
        protocol = self.protocol
        if not self.fixed_memory:
            return growing(slots, self.rng, protocol.augmentation)
        rule: WriteRule = self.write_rule or "reservoir"
        shape = protocol.shared_head, protocol.boundaries
        return Fixed(slots, self.rng, protocol.augmentation, rule, *shape)

    def views(self, batch: Batch, count: int) -> Iterator[Batch]:
        """The batch for each of `count` updates."""
        for number in range(count):
            anew = number and self.fresh_views
            yield (
                batch.replace(x=self.protocol.augmentation(batch.raw, self.rng)) if anew else batch
            )

    def together(self, *batches: Batch) -> list[Tensor]:
        return as_one_batch(self, batches) if self.joint_statistics else super().together(*batches)


def as_one_batch(learner: Learner, batches: tuple[Batch, ...]) -> list[Tensor]:
    """Each batch's logits, from one pass in which batch norm sees them all."""
    logits = learner(torch.cat([b.x for b in batches]), torch.cat([b.tasks for b in batches]))
    return list(logits.split([len(batch) for batch in batches]))
