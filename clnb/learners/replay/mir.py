"""Maximally Interfered Retrieval (Aljundi et al., NeurIPS 2019)."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.func import functional_call

from clnb.data import Batch
from clnb.learners.parts.penalty import trainable
from clnb.learners.parts.tensor_step import tensor_pass
from clnb.learners.replay.er import ER
from clnb.models import untracked_statistics
from clnb.settings import Count


class MIR(ER):
    """Replay the stored samples that the new batch is about to hurt most.

    A virtual SGD step on the new batch shows how each of some random candidates' loss would
    rise. The step is thrown away, and ER's update replays those with the largest rise.

    Citation: Aljundi et al., Online Continual Learning with Maximally Interfered Retrieval,
    NeurIPS 2019.

    Departures: the memory is ER's ring, where the authors use a reservoir. The virtual step and
    the scoring leave batch norm's running statistics alone.

    Defaults: Appendix C.5 of CTN's paper, and the authors' 50 candidates. CORe50 and the
    many-epoch benchmarks are untuned.
    """

    name = "mir"

    candidates: Count = 50
    """How many stored samples are scored. With no more than `replay_batch`, this is ER."""

    def observe(self, batch: Batch) -> Tensor:
        self.episodic.add(batch)
        for new in self.views(batch, self.updates):
            loss = self.update(new, self.retrieve(new))
        return loss

    def retrieve(self, new: Batch) -> Batch | None:
        """The samples to replay beside `new`."""
        count = self.replay_batch
        pool = self.recall(count and max(count, self.candidates))
        if pool is None or len(pool) <= count:
            return pool
        return pool[self.interference(new, pool).topk(count).indices]

    @tensor_pass
    def interference(self, new: Batch, pool: Batch) -> Tensor:
        """How much each sample's loss would rise after one SGD step on `new` alone."""
        weights, rate = trainable(self.net), self.optimizer.param_groups[0]["lr"]
        with untracked_statistics(self.net):
            loss = self.loss(new, None)
            gradients = self.runtime.gradients(loss, weights.values())
            with torch.no_grad(), self.runtime.autocast():
                pairs = zip(weights.items(), gradients, strict=True)
                virtual = {name: weight.sub(g, alpha=rate) for (name, weight), g in pairs}
                before = self.net(pool.x, pool.tasks)
                after = functional_call(self.net, virtual, (pool.x, pool.tasks))
        losses = [F.cross_entropy(z.float(), pool.y, reduction="none") for z in (before, after)]
        return losses[1] - losses[0]
