"""CCLL's promises, kept with other modules and another schedule."""

from torch import Tensor

from clnb.learners.ccll.ccll import CCLL
from clnb.learners.parts.optimisers import Optimiser, rate_factor
from clnb.models import Calibrated
from clnb.models.low_rank import correct
from clnb.settings import Size


class CCLLPlus(CCLL):
    """CCLL with a low-rank correction of each frozen kernel.

    It keeps CCLL's promises: a frozen base, no stored images, no forgetting, and under 2% more
    parameters a task on ResNet-18. CCLL's modules treat each channel alone, and a correction mixes
    them, so it takes their place. It trains with Adam, on a rate that rises and then falls.

    Citation: this project's own, on Singh et al., NeurIPS 2020. The correction follows RKR (Singh
    et al., CVPR 2021), and the schedule Smith and Topin, arXiv 1708.07120, 2017.

    Departures: it has no paper. Each change to CCLL has a setting that undoes it. Dense layers are
    only scaled, as in CCLL, so it suits ResNets better than LeNet.

    Defaults: compared on held-out training images of `cifar100_10`, with three tasks, short
    schedules and one seed; its chapter shows which. Other benchmarks are untuned.
    """

    name = "ccll_plus"
    added_settings = {"schedule": "one_cycle"}

    lr = 0.005
    schedule = "one_cycle"
    momentum = 0.9
    weight_decay = 0.0
    spatial = False
    channel = False

    rank: Size = 8
    """Of each kernel's correction. With 0 there is none."""
    optimiser: Optimiser = "adam"
    """With `"adam"`, `momentum` is β₁."""
    one_cycle: bool = True
    """`False` is another way to say `schedule=steps`."""
    mirror_test: bool = True
    """Whether an answer averages an image and its mirror, where training mirrors images too."""

    def make_network(self) -> Calibrated:
        network = super().make_network()
        return correct(network, self.rank) if self.rank else network

    def rate_factor(self, epoch: int, epochs: int) -> float:
        schedule = self.settings.get("schedule", "one_cycle") if self.one_cycle else "steps"
        return rate_factor(schedule, epoch, epochs, self.milestones, self.decay)

    def answer(self, x: Tensor, task: int) -> tuple[Tensor, Tensor]:
        features, logits = super().answer(x, task)
        if self.training or not (self.mirror_test and self.protocol.augmentation.flip):
            return features, logits
        mirrored_features, mirrored_logits = super().answer(x.flip(3), task)
        return (features + mirrored_features) / 2, (logits + mirrored_logits) / 2
