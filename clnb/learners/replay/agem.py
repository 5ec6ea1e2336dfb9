"""Averaged GEM (Chaudhry, Ranzato, Rohrbach and Elhoseiny, ICLR 2019)."""

import torch
from torch import Tensor

from clnb.learners.parts.projection import memory_gradients
from clnb.learners.replay.gem import GEM
from clnb.settings import Size, Strength


class AGEM(GEM):
    """GEM with one constraint: the mean loss on the memory must not rise.

    Where the new batch's gradient g opposes the gradient r of a sample of the memory, the part of
    g along r is removed. A single earlier task may still get worse.

    Citation: Chaudhry et al., Efficient Lifelong Learning with A-GEM, ICLR 2019.

    Departures: the pass over the memory leaves batch norm's running statistics alone, unless
    `side_statistics` is set. `margin` and `ridge` act as in GEM, and are 0 as in the paper.

    Defaults: Appendix C.5 of CTN's paper, whose replay batch is the whole memory. On a tenth of
    Split CIFAR that rate barely learns, and the tuning tasks prefer `lr=0.01`. CORe50 and the
    many-epoch benchmarks are untuned.
    """

    name = "agem"
    needs_boundaries = False
    search_space = {"margin": None}
    defaults = {
        "epochs": {"replay_batch": 256},
        "permuted_mnist": {"replay_batch": 1000},
        "split_cifar100": {"lr": 0.1},
        "split_mini_imagenet": {"lr": 0.3},
    }

    replay_batch: Size = 850
    """Stored samples whose gradient is the reference."""
    margin: Strength = 0
    ridge: Strength = 0

    def constrain(self, gradient: Tensor) -> Tensor:
        old = self.episodic.sample_earlier(self.replay_batch)
        if old is None:
            return gradient
        # GEM's quadratic program, which for one constraint has a closed form.
        reference = memory_gradients(self, [old], self.side_statistics)[0]
        overlap = gradient @ reference
        share = (-overlap / (reference @ reference + self.ridge)).clamp(min=self.margin)
        return gradient.addcmul(torch.where(overlap < 0, share, 0), reference)
