"""The control for `ctn_plus`."""

from torch import Tensor

from clnb.data import Batch
from clnb.learners.parts.plus import Plus
from clnb.learners.replay.er_distill import ERDistill


class ERPlus(Plus, ERDistill):
    """Everything in `ctn_plus` but the controller.

    It is to `ctn_plus` what `er_distill` is to CTN: replay with the same steps, cloning term and
    ingredients. With `strength=0` it does not clone either.

    Citation: this project's own, on Chaudhry et al., arXiv 1902.10486, 2019.

    Departures: it has no paper. With nothing to hold out, it replays from every slot.

    Defaults: those of `ctn_plus` on every benchmark, with no search of its own.
    """

    name = "er_plus"

    def update(self, new: Batch, old: Batch | None) -> Tensor:
        return super().update(new, self.augmented(old))
