"""Meta-Experience Replay (Riemer et al., ICLR 2019)."""

from torch import Tensor

from clnb.data import Batch
from clnb.learners.parts.reptile import reptile
from clnb.learners.replay.er import ER
from clnb.memories import Reservoir
from clnb.settings import Share, Size


class MER(ER):
    """Take several replay steps, then keep only a share of the whole move.

    Each step of the run starts where the one before it ended, so the move favours weights at
    which the batches' gradients agree. The memory is a reservoir over the whole stream.

    Citation: Riemer et al., Learning to Learn without Forgetting by Maximizing Transfer and
    Minimizing Interference, ICLR 2019.

    Departures: the paper's Algorithm 6 steps on one sample at a time. CTN's paper runs it on
    batches and released no code for that, so this is a reading: `updates` of ER's steps, each
    with a new replay batch, then one interpolation. Batch norm's statistics are not interpolated.

    Defaults: Appendix C.5 of CTN's paper, but for permuted MNIST's rate. At its 0.03 this reading
    learns too slowly, so it was searched on further pixel orders, scored on training images.
    CORe50 and the many-epoch benchmarks are untuned.
    """

    name = "mer"
    search_space = {"meta_lr": (0.1, 1.0)}
    defaults = {
        # With one update there would be no meta-learning, only a lower rate.
        "epochs": {"updates": 2, "replay_batch": 32, "meta_lr": 0.5},
        "permuted_mnist": {"lr": 0.2},
        "split_cifar100": {"lr": 0.1},
        "split_mini_imagenet": {"lr": 0.05, "replay_batch": 128},
    }

    replay_batch: Size = 64
    meta_lr: Share = 0.3
    """γ: the share of the move that is kept."""

    def build(self) -> None:
        super().build()
        self.episodic = self.new_memory(self.memory, Reservoir)

    def observe(self, batch: Batch) -> Tensor:
        with reptile(self.net, self.meta_lr):
            for new in self.views(batch, self.updates):
                loss = self.update(new, self.episodic.sample(self.replay_batch))
        self.episodic.add(batch)
        return loss
