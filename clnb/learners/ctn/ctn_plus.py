"""CTN, trained with more care under the same protocol."""

import torch.nn.functional as F
from torch import Tensor

from clnb.data import Batch
from clnb.learners.ctn.ctn import CTN
from clnb.learners.parts.plus import Plus
from clnb.models.block_control import BlockControl


class CTNPlus(Plus, CTN):
    """CTN with averaged weights, fresh statistics and augmented replay.

    It keeps CTN's protocol: one pass, the same batches, memory, backbone and number of steps, and
    no pretraining. Replayed images are shifted and mirrored anew. A task ends on an average
    of the weights that it passed through, and batch norm's statistics are then measured again on
    the memory. The average is a second copy of the weights, and counts in the stored bytes.

    Citation: this project's own, on Pham et al., ICLR 2021. Weight averaging follows Izmailov et
    al., UAI 2018, and repeated augmented replay Zhang et al., NeurIPS 2022.

    Departures: it has no paper. Each addition to CTN has a setting that turns it off.

    Defaults: a few were compared on Split CIFAR's tuning tasks, at 10% of the data and on one
    seed; its chapter repeats that on three. Other benchmarks are untuned.
    """

    name = "ctn_plus"

    every_block: bool = False
    """Whether the controller also scales and shifts the output of each block of a ResNet."""

    def build(self) -> None:
        super().build()
        if self.every_block:
            self.controller.blocks = BlockControl(self.net.backbone, self.embedding)

    def shared(self, x: Tensor, tasks: Tensor | None) -> Tensor:
        if not self.every_block:
            return super().shared(x, tasks)
        assert tasks is not None, "the controller needs each sample's task"
        context = F.normalize(F.embedding(tasks, self.controller.embeddings))
        return self.controller.get_submodule("blocks")(self.net.backbone, x, context)

    def outer_loss(self, held: Batch) -> Tensor:
        if not self.every_block:
            return super().outer_loss(held)
        with self.side_pass():
            return F.cross_entropy(self(held.x, held.tasks), held.y)

    def inner_step(self, new: Batch, old: Batch | None) -> Tensor:
        return super().inner_step(new, self.augmented(old))
