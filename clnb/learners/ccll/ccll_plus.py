"""CCLL's promises, kept with other modules and another schedule."""

from torch import Tensor

from clnb.data import Task, TaskSpec
from clnb.learners.ccll.ccll import CCLL
from clnb.learners.parts.optimisers import Optimiser, rate_factor
from clnb.learners.parts.shortlist import Shortlist
from clnb.models import Backbone, Calibrated, evaluating
from clnb.models.backbones import is_pretrained
from clnb.models.low_rank import correct
from clnb.settings import Count, Size


class CCLLPlus(CCLL):
    """CCLL with a low-rank correction of each frozen kernel.

    It keeps CCLL's promises: a frozen base, no stored images, no forgetting, and under 2% more
    parameters a task on ResNet-18. CCLL's modules treat each channel alone, and a correction mixes
    them, so it takes their place. It trains with Adam, on a rate that rises and then falls.

    On a pretrained network, the last `open_blocks` get the corrections, dense layers included, and
    the base is frozen from the start. The frozen features then rank the tasks, and an image of
    unknown task goes through only the likeliest few.

    Citation: this project's own, on Singh et al., NeurIPS 2020. The correction follows RKR (Singh
    et al., CVPR 2021), and the schedule Smith and Topin, arXiv 1708.07120, 2017.

    Departures: it has no paper. Each change to CCLL has a setting that undoes it. Dense layers are
    only scaled, as in CCLL, so it suits ResNets better than LeNet.

    Defaults: compared on held-out training images of `cifar100_10`, with three tasks, short
    schedules and one seed; its chapter shows which. Other benchmarks are untuned.
    """

    name = "ccll_plus"
    added_settings = {"schedule": "one_cycle", "shortlist": 3, "router_units": 5000, "adapt": False}
    defaults = {
        "pretrained": {"frozen": True, "open_blocks": 4, "rank": 4, "lr": 0.002, "norm": "frozen"}
        | {"density_rank": None}
    }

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

    shortlist: Count = 3
    """On a frozen pretrained network: the likeliest tasks that are tried when none is given."""
    router_units: Count = 5000
    """The random features that rank those tasks. They keep 4 × units² bytes, once."""
    adapt: bool = False
    """Whether the tasks are ranked through the first task's corrections. That costs a pass."""

    def build(self) -> None:
        super().build()
        routes = is_pretrained(self.backbone) and self.frozen
        self.router = Shortlist(self.plain_twin(), self.router_units) if routes else None
        if routes and self.adapt:
            self.revisits = True  # type: ignore[misc]

    def make_network(self) -> Calibrated:
        network = super().make_network()
        return correct(network, self.rank, is_pretrained(self.backbone)) if self.rank else network

    def plain_twin(self) -> Backbone:
        """The backbone with no task's modules. It shares the frozen weights."""
        twin = self.make_backbone()
        own = (layer for layer in self.net.modules() if vars(layer).get("_base"))
        theirs = (layer for layer in twin.modules() if vars(layer)["_base"])
        for layer, copy in zip(own, theirs, strict=True):
            copy._parameters = layer._parameters
        return twin

    def grow(self, spec: TaskSpec) -> None:
        super().grow(spec)
        if self.router:
            self.router.grow(spec)

    def begin_task(self, task: Task) -> None:
        super().begin_task(task)
        if self.router and not self.adapt:  # the features are in the cache: no second look
            self.teach(self.router, task)

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        if self.router and self.adapt:
            self.teach(self.router, task)

    def teach(self, router: Shortlist, task: Task) -> None:
        """Count a task's images in the router's sums."""
        for batch in Task.plain(task, 256 if self.adapt else 1024):
            router.add(self.shared_features(router, batch.x), batch, task.spec)

    def shared_features(self, router: Shortlist, x: Tensor) -> Tensor:
        """What ranks the tasks. It never changes after the first one."""
        with self.runtime.autocast():
            if not self.adapt:
                return router.features(x)
            with evaluating(self):
                return self.net(x, 0).float()

    def scores_without_task(self, x: Tensor) -> dict[str, Tensor]:
        if not self.router:
            return super().scores_without_task(x)
        features = self.shared_features(self.router, x)
        with self.runtime.autocast():
            return {"task_unknown": self.router(x, features, self.shortlist, self.evidence)}

    def evidence(self, x: Tensor, task: int) -> Tensor:
        """What a task's own network says for each of its classes."""
        return self.task_logits(x, task)[:, self.specs[task].outputs].log_softmax(1)

    def rate_factor(self, epoch: int, epochs: int) -> float:
        schedule = self.settings.get("schedule", "one_cycle") if self.one_cycle else "steps"
        return rate_factor(schedule, epoch, epochs, self.milestones, self.decay)

    def answer(self, x: Tensor, task: int) -> tuple[Tensor, Tensor]:
        features, logits = super().answer(x, task)
        if self.training or not (self.mirror_test and self.protocol.augmentation.flip):
            return features, logits
        mirrored_features, mirrored_logits = super().answer(x.flip(3), task)
        return (features + mirrored_features) / 2, (logits + mirrored_logits) / 2
